// The report's groups of checks and its findings, and which of them a view selects.

const LEFT_OUT = ["unsupported", "not_run"];
const SEVERITIES = ["high", "medium", "low"];
const spaced = (word) => word.replaceAll("_", " ");
const distinct = (values) => [...new Set(values)];

const findings = [...document.querySelectorAll(".finding")].map((node) => ({
  node,
  id: node.dataset.id,
  kinds: [node.dataset.kind, ...("accepted" in node.dataset ? ["accepted"] : [])],
  severity: node.dataset.severity,
  blocks: "blocks" in node.dataset,
  checks: Number(node.dataset.checks),
  text: [...node.querySelectorAll(":scope > summary, .story dd")].map((part) => part.textContent).join(" ").toLowerCase(),
}));

const slices = data.columns.slice.values.map((values) => {
  const slice = Object.fromEntries(data.axes.map((axis, i) => [axis, values[i]]));
  const names = data.names[slice.loss];
  slice.words = [...values, ...values.flatMap((value) => value.split(/[-_]/))];
  slice.text = [...values, names[slice.implementation] ?? ""].join(" ").toLowerCase();
  slice.otherNames = Object.values(names).join(" ").toLowerCase();
  return slice;
});

const groups = data.counts.map((count, row) => {
  const field = (name) => data.columns[name].values[data.columns[name].indices[row]];
  const status = field("status");
  return {
    count,
    status,
    slice: slices[data.columns.slice.indices[row]],
    findings: field("findings").map((index) => findings[index]),
    bands: data.isDiff ? { old: field("old_band"), new: field("band") } : { run: field("band") },
    reason: field("reason"),
    isLeftOut: LEFT_OUT.includes(status),
    text: `${status} ${spaced(status)} ${field("reason")}`.toLowerCase(),
  };
});

// The things that a word of the search names: slices, findings, and the texts of groups.
function namedBy(word) {
  // The name of a dtype or a loss works like its filter: float16 finds no bfloat16, and no mere mention.
  if (slices.some((slice) => data.axes.some((axis) => slice[axis] === word)))
    return new Set(slices.filter((slice) => slice.words.includes(word)));
  const named = [...slices, ...findings].filter((each) => each.text.includes(word));
  named.push(...distinct(groups.map((group) => group.text)).filter((text) => text.includes(word)));
  if (named.length) return new Set(named);
  // F.cross_entropy is found by its last part, and CrossEntropyLoss in a report that has only Keras.
  const lastPart = word.match(/\.([a-z_]\w*)$/)?.[1];
  return lastPart ? namedBy(lastPart) : new Set(slices.filter((slice) => slice.otherNames.includes(word)));
}

// The groups that a view selects, and for each finding that it selects, how many of its checks.
function select(view) {
  const words = (view.get("q") ?? "").toLowerCase().match(/[^\s,()`'"]+/g)?.map(namedBy) ?? [];
  const axes = data.axes.filter((axis) => view.get(axis));
  const kind = view.get("kind");
  const severity = view.get("severity");
  const selected = { groups: [], findings: new Map() };
  for (const group of groups) {
    if (axes.some((axis) => group.slice[axis] !== view.get(axis))) continue;
    const missing = words.filter((named) => !named.has(group.slice) && !named.has(group.text));
    const matching = group.findings.filter(
      (finding) =>
        missing.every((named) => named.has(finding)) &&
        (!kind || finding.kinds.includes(kind)) &&
        (!severity || finding.severity === severity),
    );
    if (matching.length || !(missing.length || kind || severity)) selected.groups.push(group);
    for (const finding of matching) selected.findings.set(finding, (selected.findings.get(finding) ?? 0) + group.count);
  }
  return selected;
}
