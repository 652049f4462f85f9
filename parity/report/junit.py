"""The report as JUnit XML: a test for each cell of the matrix."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .model import Report, as_facts, cell_of, printable, title


def render(report: Report) -> str:
    suite = Element("testsuite", name="loss-parity")
    blocking = [(item, set(map(cell_of, item.finding.checks))) for item in report.items if report.blocks(item)]
    for cell, counts in sorted(report.matrix.items()):
        implementation, loss, device = map(printable, cell)
        test = SubElement(suite, "testcase", classname=implementation, name=f"{loss}[{device}]")
        summary = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
        if items := [item for item, cells in blocking if cell in cells]:
            stories = (
                "\n".join([title(item), *(f"  {label}: {text}" for label, text in as_facts(item))]) for item in items
            )
            SubElement(test, "failure", message=title(items[0])).text = "\n\n".join(stories)
        elif counts.keys() <= {"unsupported", "not_run"}:
            SubElement(test, "skipped", message=summary)
        SubElement(test, "system-out").text = summary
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
