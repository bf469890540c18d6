"""Read the .ts format of the UEA and TSER archives."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.io.input_file import InputFile
from pathlearn.runtime.arrays import Array, compute_offsets, concatenate_ranges
from pathlearn.runtime.files import FilePath

# A colon outside parentheses. One inside them is part of a timestamp.
_CHANNEL_SEPARATOR_PATTERN = re.compile(r":(?![^()]*\))")
_FLOAT_PATTERN = r"^[-+]?(nan|inf|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)$"


def read_ts(file: FilePath) -> tuple[Paths, Any]:
    """Read the paths of a .ts file, and their class labels (strings), targets (floats) or None.

    ``?`` is a missing value. The channels of a sample may differ in length or in their
    timestamps; a channel is NaN at the times that it lacks.
    """
    return parse_ts(InputFile.from_path(file), None)


def parse_ts(file: InputFile, encoding: str | None) -> tuple[Paths, Any]:
    lines = file.read_utf8(encoding).decode().splitlines()
    tags, line_numbers = _parse_header(lines, file)
    records = [lines[number - 1].strip() for number in line_numbers]
    y = None
    if _is_enabled(tags, "classlabel"):
        records, y = _split_labels(records, tags["classlabel"][1:], line_numbers, file)
    elif _is_enabled(tags, "targetlabel"):
        records, labels = _split_labels(records, [], line_numbers, file)
        y = parse_floats(pa.array(labels), line_numbers, file)
    has_timestamps = _is_enabled(tags, "timestamps")
    samples = [
        _CHANNEL_SEPARATOR_PATTERN.split(record) if has_timestamps else record.split(":")
        for record in records
    ]
    for line_number, channels in zip(line_numbers, samples, strict=True):
        if len(channels) != len(samples[0]):
            raise InputError(
                f"Line {line_number} of {file} has {len(channels)} channels, and line "
                f"{line_numbers[0]} has {len(samples[0])}. Use the same channels in each sample, "
                "with ? for a missing value."
            )
    series = pa.array([channel for channels in samples for channel in channels], pa.large_string())
    parse_series = _parse_timestamped_series if has_timestamps else _parse_regular_series
    return parse_series(series, line_numbers, file), y


def _parse_header(lines: list[str], file: InputFile) -> tuple[dict[str, list[str]], Array]:
    """Return the values of each tag, and the line number of each sample."""
    tags: dict[str, list[str]] = {}
    line_numbers = []
    for line_number, line in enumerate(lines, 1):
        first_character = line.lstrip()[:1]
        if first_character == "@":
            name, *values = line.split()
            tags[name[1:].lower()] = values or [""]
        elif first_character not in ("", "#", "%") and "data" in tags:
            line_numbers.append(line_number)
    if not line_numbers:
        raise InputError(f"{file} has no samples after a @data line. Check that it is a .ts file.")
    return tags, np.array(line_numbers)


def _is_enabled(tags: dict[str, list[str]], name: str) -> bool:
    return tags.get(name, [""])[0].lower() == "true"


def _split_labels(
    records: list[str], class_names: list[str], line_numbers: Array, file: InputFile
) -> tuple[list[str], Array]:
    """Return the records without their labels, and the labels. Empty ``class_names`` allow any."""
    allowed_labels = {name.lower() for name in class_names}
    unlabeled_records = []
    labels = []
    for line_number, record in zip(line_numbers, records, strict=True):
        values, _, label = record.rpartition(":")
        label = label.strip()
        if not values or "," in label or (allowed_labels and label.lower() not in allowed_labels):
            raise InputError(
                f"Line {line_number} of {file} does not end in a colon and a label that the "
                "header allows. Check whether the file is truncated."
            )
        unlabeled_records.append(values)
        labels.append(label)
    return unlabeled_records, np.array(labels)


def _parse_regular_series(series: Any, line_numbers: Array, file: InputFile) -> Paths:
    """Parse "value,value,...". ``series`` has one string for each sample and channel."""
    sample_count = len(line_numbers)
    channel_count = len(series) // sample_count
    tokens = pc.split_pattern(series, ",")
    lengths = np.diff(tokens.offsets.to_numpy()).reshape(sample_count, channel_count)
    flat_values = parse_floats(tokens.values, line_numbers.repeat(lengths.sum(axis=1)), file)
    offsets = compute_offsets(lengths.max(axis=1))
    if (lengths == lengths[0, 0]).all():
        channels_first = flat_values.reshape(sample_count, channel_count, -1)
        values = channels_first.swapaxes(1, 2).reshape(-1, channel_count)
    else:
        point_indices = concatenate_ranges(offsets[:-1].repeat(channel_count), lengths.ravel())
        channel_indices = (np.arange(lengths.size) % channel_count).repeat(lengths.ravel())
        values = np.full((offsets[-1], channel_count), np.nan)
        values[point_indices, channel_indices] = flat_values
    return Paths(Paths.from_flat(values, offsets))


def _parse_timestamped_series(series: Any, line_numbers: Array, file: InputFile) -> Paths:
    """Parse "(time,value),...". ``series`` has one string for each sample and channel."""
    channel_count = len(series) // len(line_numbers)
    pairs = pc.split_pattern_regex(pc.utf8_trim(series, "() \t"), r"\)\s*,\s*\(")
    is_nonempty = pc.binary_length(pairs.values).to_numpy() > 0
    series_indices = pc.list_parent_indices(pairs).to_numpy()[is_nonempty]
    sample_indices, channel_indices = np.divmod(series_indices, channel_count)
    pair_counts = np.bincount(sample_indices, minlength=len(line_numbers))
    if not pair_counts.all():
        raise InputError(
            f"Line {line_numbers[pair_counts.argmin()]} of {file} has no observation. Delete it."
        )
    pair_lines = line_numbers[sample_indices]
    fields = pc.split_pattern(pairs.values.filter(is_nonempty), ",", max_splits=1, reverse=True)
    is_malformed = np.diff(fields.offsets.to_numpy()) != 2
    if is_malformed.any():
        raise InputError(
            f"Line {pair_lines[is_malformed.argmax()]} of {file} must consist of (time,value) "
            "pairs, because the header has @timestamps true."
        )
    flat_values = parse_floats(fields.values[1::2], pair_lines, file)
    times = _parse_timestamps(fields.values[::2], pair_lines, file)

    order = np.lexsort((channel_indices, times, sample_indices))
    sample_indices = sample_indices[order]
    channel_indices = channel_indices[order]
    times = times[order]
    is_point_start = np.append(
        True, (sample_indices[1:] != sample_indices[:-1]) | (times[1:] != times[:-1])
    )
    is_duplicate = ~is_point_start[1:] & (channel_indices[1:] == channel_indices[:-1])
    if is_duplicate.any():
        index = is_duplicate.argmax()
        raise InputError(
            f"Line {line_numbers[sample_indices[index]]} of {file} repeats the time "
            f"{times[index]} in a channel. Delete one of the pairs."
        )
    lengths = np.bincount(sample_indices[is_point_start])
    values = np.full((is_point_start.sum(), channel_count), np.nan)
    values[is_point_start.cumsum() - 1, channel_indices] = flat_values[order]
    return Paths(Paths.from_flat(values, compute_offsets(lengths), times=times[is_point_start]))


def _parse_timestamps(strings: Any, line_numbers: Array, file: InputFile) -> Array:
    if not len(strings) or not re.match(r"\s*\d{4}-\d", strings[0].as_py()):
        return parse_floats(strings, line_numbers, file)
    try:
        return np.asarray(pc.utf8_trim_whitespace(strings).cast(pa.timestamp("us")))
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{file} has an invalid date ({error}). Use the format 2004-08-10 18:00:00."
        ) from None


def parse_floats(strings: Any, line_numbers: Array, file: InputFile) -> Array:
    """Parse an Arrow array of strings. ``line_numbers`` has one entry for each string."""
    try:
        return np.array(strings.cast(pa.float64()))
    except pa.ArrowInvalid:
        # Whitespace and missing values are rare, and handling them doubles the run time.
        strings = pc.utf8_trim_whitespace(strings)
    is_missing = pc.is_in(strings, pa.array(["?", ""], strings.type))
    strings = pc.if_else(is_missing, pa.scalar("nan", strings.type), strings)
    is_valid = np.asarray(pc.match_substring_regex(strings, _FLOAT_PATTERN, ignore_case=True))
    if not is_valid.all():
        index = is_valid.argmin()
        raise InputError(
            f"Line {line_numbers[index]} of {file} contains {strings[index].as_py()[:40]!r}, "
            "which is not a number. Write ? for a missing value."
        )
    return np.array(strings.cast(pa.float64()))
