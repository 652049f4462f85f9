"""The report as JUnit XML: a test for each cell of the matrix."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .model import Report, cell_of, printable, story, title


def render(report: Report) -> str:
    suite = Element("testsuite", name="loss-parity")
    told = [(item, set(map(cell_of, item.finding.checks))) for item in report.items if not item.finding.is_quiet]
    for cell, counts in sorted(report.matrix.items()):
        implementation, loss, device = map(printable, cell)
        test = SubElement(suite, "testcase", classname=implementation, name=f"{loss}[{device}]")
        summary = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
        here = [item for item, cells in told if cell in cells]
        if items := list(filter(report.blocks, here)):
            SubElement(test, "failure", message=title(items[0])).text = "\n\n".join(map(story, items))
        elif counts.keys() <= {"unsupported", "not_run"}:
            SubElement(test, "skipped", message=summary)
        SubElement(test, "system-out").text = "\n\n".join(
            [summary, *(story(item) for item in here if item not in items)]
        )
    if report.status == 2:
        test = SubElement(suite, "testcase", classname="loss-parity", name="run")
        SubElement(test, "error", message=printable(report.headline))
    for attribute, path in (
        ("tests", "testcase"),
        ("failures", "*/failure"),
        ("errors", "*/error"),
        ("skipped", "*/skipped"),
    ):
        suite.set(attribute, str(len(suite.findall(path))))
    root = Element("testsuites", name=printable(report.headline))
    root.append(suite)
    indent(root)
    return tostring(root, "unicode", xml_declaration=True) + "\n"
