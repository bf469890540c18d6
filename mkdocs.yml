site_name: pathlearn
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            inherited_members: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}
nav:
  - index.md
  - examples.md
  - data.md
  - files.md
  - signatures.md
  - linear.md
  - networks.md
  - recordings.md
  - spectra-and-records.md
  - kernels.md
  - pytorch.md
  - weights.md
  - validation.md
  - unusual-inputs.md
  - intervals.md
  - backtesting.md
  - command-line.md
  - reports.md
  - workflow.md
  - model-files.md
  - scaling.md
  - gpu.md
  - limits.md
  - switching.md
  - benchmarks.md
  - architecture.md
  - reference.md
