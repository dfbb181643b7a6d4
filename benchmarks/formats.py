"""How the reports write times and tables."""

from statistics import median


def milliseconds(value):
    return f"{value * 1e3:,.0f}" if value >= 0.1 else f"{value * 1e3:.3g}"


def megabytes(count):
    return f"{count / 1e6:,.0f}"


def timing(result):
    """A contender's median, with half the range of its samples."""
    samples = result["samples"]
    spread = (max(samples) - min(samples)) / 2 / median(samples)
    text = milliseconds(median(samples)) + (f" ±{spread:.0%}" if len(samples) > 1 else "")
    return text + (" (wrong)" if "wrong" in result else "")


def markdown_table(header, rows, texts=1):
    """The first `texts` columns are set to the left."""
    lines = [header, ["---"] * texts + ["---:"] * (len(header) - texts), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def table_of_filled_columns(header, rows):
    kept = [place for place in range(len(header)) if any(row[place] for row in rows)]
    header, *rows = ([line[place] for place in kept] for line in [header, *rows])
    return markdown_table(header, rows)
