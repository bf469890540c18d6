"""Format results and print them as Markdown."""


def print_header(*headings):
    print()
    print_row(*headings)
    print("|---" * len(headings) + "|")


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_paragraph(text):
    print(f"\n{text}", flush=True)


def format_number(number):
    """Round to two significant digits."""
    rounded = float(f"{number:.2g}")
    return f"{rounded:,g}"


def format_duration(seconds):
    if seconds >= 0.995:
        return f"{format_number(seconds)} s"
    if seconds >= 1e-3:
        return f"{format_number(seconds / 1e-3)} ms"
    return f"{format_number(seconds / 1e-6)} µs"


def format_speedup(speedup):
    """A speedup that rounds to less than 1 is bold."""
    text = f"{format_number(speedup)}x"
    return text if speedup >= 0.995 else f"**{text}**"
