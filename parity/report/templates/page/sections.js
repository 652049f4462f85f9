// Draws each section from what a view selects. Text enters the page only as text nodes.

const DTYPES = ["float64", "float32", "float16", "bfloat16"];
const UNREMARKABLE = ["agrees", "by_design", "same"];
const FIRST_FINDINGS = 10;
const MOST_NAMES = 3; // in one cell of a table
const byId = (id) => document.getElementById(id);
const number = new Intl.NumberFormat("en-US").format;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const total = (some) => some.reduce((sum, group) => sum + group.count, 0);
const outOf = (count, all, noun) => (count === all ? "" : `${number(count)} of `) + counted(all, noun);
const toneOf = (status) => data.statuses[status]?.tone ?? "none";
const prose = (text) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? element("code", {}, part) : part));

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function heading(scope, ...children) {
  return element("th", { scope }, ...children);
}

// Pairs of a status and its count, the most urgent first.
function byStatus(some) {
  const order = Object.keys(data.statuses);
  return [...Map.groupBy(some, (group) => group.status)]
    .sort(([first], [second]) => order.indexOf(first) - order.indexOf(second))
    .map(([status, members]) => [status, total(members)]);
}

function drawCounts(selected) {
  const shown = [...selected.findings.keys()];
  const blocking = shown.filter((finding) => finding.blocks).length;
  const graded = SEVERITIES.map((each) => [`${each} severity`, shown.filter((finding) => finding.severity === each).length]);
  graded.push(["accepted", shown.filter((finding) => finding.kinds.includes("accepted")).length]);
  const ran = (some) => some.filter((group) => !group.isLeftOut);
  const leftOut = (some) => some.filter((group) => group.isLeftOut);
  const boxes = {
    findings: [outOf(shown.length, findings.length, "finding") + (blocking ? `, ${number(blocking)} blocking` : ""), graded],
    checks: [outOf(total(ran(selected.groups)), total(ran(groups)), "check"), byStatus(ran(selected.groups))],
    "left-out": [`${outOf(total(leftOut(selected.groups)), total(leftOut(groups)), "planned check")} left out`, byStatus(leftOut(selected.groups))],
  };
  for (const box of byId("counts").children) {
    const [title, parts] = boxes[box.dataset.section];
    box.firstChild.textContent = title;
    const told = parts.filter(([, count]) => count).map(([word, count]) => `${number(count)} ${spaced(word)}`);
    box.lastChild.textContent = told.map((part) => part.replaceAll(" ", "\u00a0")).join(", ");
  }
}

function drawFindings(selected, view, isOpen) {
  const matching = findings.filter((finding) => selected.findings.has(finding));
  const first = matching.filter((finding, i) => view.has("all") || i < FIRST_FINDINGS || isOpen(finding));
  for (const finding of findings) {
    finding.node.hidden = !first.includes(finding);
    finding.node.open = isOpen(finding);
    finding.node.querySelector(".count").textContent = outOf(selected.findings.get(finding) ?? 0, finding.checks, "check");
  }
  byId("show-all").hidden = first.length === matching.length;
  byId("show-all").textContent = `Show all ${counted(matching.length, "finding")}`;
  const linked = view.get("finding");
  const isDeadLink = linked && !findings.some((finding) => finding.id === linked);
  byId("no-findings").hidden = matching.length && !isDeadLink;
  if (isDeadLink) byId("no-findings").textContent = "The link names a finding that is not in this report.";
  else byId("no-findings").textContent = findings.length ? "No finding matches the filters." : "There are no findings.";
}

// A cell's tone, and its lines of text.
function markOf(some) {
  const ran = byStatus(some.filter((group) => !group.isLeftOut));
  if (!ran.length) {
    const status = LEFT_OUT.findLast((each) => some.some((group) => group.status === each));
    return { tone: "none", lines: [status ? spaced(status) : "no checks"] };
  }
  const told = ran.filter(([status]) => !UNREMARKABLE.includes(status));
  const loud = told.filter(([status]) => status !== "recorded");
  const quiet = ran.filter((each) => !told.includes(each)).reduce((sum, [, count]) => sum + count, 0);
  const tones = ran.map(([status]) => toneOf(status));
  const tone = ["bad", "note", "good", "none"].find((each) => tones.includes(each));
  const lines = (quiet || loud.length ? loud : told).map(
    ([status, count]) => `${toneOf(status) === "bad" ? "✗ " : ""}${number(count)} ${spaced(status)}`,
  );
  return { tone, lines: quiet ? lines.concat(`✓ ${number(quiet)} ${data.isDiff ? "same" : "right"}`) : lines };
}

// A row for each loss, those that block first. If many losses have no check that ran, they share the last.
function rowsOf(some) {
  const blocks = (row) => row.groups.some((group) => toneOf(group.status) === "bad");
  const isIdle = (row) => row.groups.every((group) => group.isLeftOut);
  const rows = [...Map.groupBy(some, (group) => group.slice.loss)]
    .map(([loss, members]) => ({ loss, label: [loss], groups: members }))
    .sort((first, second) => blocks(second) - blocks(first) || first.loss.localeCompare(second.loss));
  const idle = rows.filter(isIdle);
  if (idle.length <= MOST_NAMES) return rows;
  const label = [`${idle.length} losses with no check`, element("small", {}, idle.map((row) => row.loss).join(", "))];
  return [...rows.filter((row) => !isIdle(row)), { loss: "", label, groups: idle.flatMap((row) => row.groups) }];
}

function drawMatrix(selected, linkTo) {
  const columnOf = ({ slice }) => `${slice.implementation} ${slice.device}`;
  const used = distinct(selected.groups.filter((group) => !group.isLeftOut).map((group) => group.slice.device));
  const shown = selected.groups.filter((group) => !used.length || used.includes(group.slice.device));
  const columns = [...Map.groupBy(shown, columnOf)]
    .map(([name, [{ slice }]]) => ({ name, implementation: slice.implementation, device: slice.device }))
    .sort((first, second) => first.name.localeCompare(second.name));
  const rows = rowsOf(shown).map((row) => ({ ...row, cells: Map.groupBy(row.groups, columnOf) }));

  function cell({ loss, cells }, { name, implementation, device }) {
    const some = cells.get(name) ?? [];
    const { tone, lines } = markOf(some);
    const at = some.every((group) => group.isLeftOut) ? "left-out" : "counts";
    const href = linkTo({ implementation, loss, device, at, open: null });
    const link = element("a", { class: tone, href, tabindex: -1, "data-loss": loss, "data-column": name });
    link.append(...lines.map((line) => element("span", {}, line)));
    return element("td", {}, link);
  }

  const names = columns.map((column) => heading("col", `${column.implementation} `, element("small", {}, column.device)));
  const body = rows.map((row) => element("tr", {}, heading("row", ...row.label), ...columns.map((column) => cell(row, column))));
  byId("matrix").replaceChildren(
    element("thead", {}, element("tr", {}, heading("col", "loss"), ...names)),
    element("tbody", {}, ...body),
  );
  byId("matrix").querySelector("a")?.setAttribute("tabindex", 0);
  byId("checks").hidden = !rows.length;
  const meanings = byStatus(selected.groups.filter((group) => !group.isLeftOut)).flatMap(([status]) => [
    element("dt", { class: toneOf(status) }, spaced(status)),
    element("dd", {}, data.statuses[status]?.meaning ?? ""),
  ]);
  byId("legend").replaceChildren(...meanings);
}

function drawLeftOut(selected) {
  const gaps = selected.groups.filter((group) => group.isLeftOut);
  const reasons = [...Map.groupBy(gaps, (group) => `${group.status} ${group.reason}`).values()];
  reasons.sort((first, second) => first[0].status.localeCompare(second[0].status) || total(second) - total(first));

  function named(some, axis, plural) {
    const names = distinct(some.map((group) => group.slice[axis])).sort();
    return element("td", { title: names.join(", ") }, names.length > MOST_NAMES ? `${names.length} ${plural}` : names.join(", "));
  }

  const body = reasons.map((some) =>
    element(
      "tr",
      {},
      element("td", {}, element("b", {}, spaced(some[0].status)), ": ", ...prose(some[0].reason)),
      element("td", { class: "number" }, number(total(some))),
      named(some, "implementation", "implementations"),
      named(some, "loss", "losses"),
      named(some, "device", "devices"),
    ),
  );
  const names = ["reason", "checks", "implementation", "loss", "device"].map((name) => heading("col", name));
  byId("gaps").replaceChildren(element("thead", {}, element("tr", {}, ...names)), element("tbody", {}, ...body));
  byId("gaps").hidden = !body.length;
  byId("no-gaps").hidden = body.length;
  byId("no-gaps").textContent = selected.groups.length
    ? "No planned check that matches the filters was left out."
    : "No check matches the filters: the profile and the selection have none of this kind" +
      (data.isComplete ? "." : ", or the run ended before it.");
}

function plot(dtype, some, bands) {
  const sides = Object.keys(some[0].bands);
  const checks = (side, wanted) => total(some.filter((group) => wanted(group.bands[side])));
  const most = Math.max(...sides.map((side) => checks(side, (band) => band !== null)));

  function bar(band, side) {
    const count = checks(side, (each) => each === band);
    const mark = element("i", { style: `width: ${(60 * count) / most}%` });
    return element("div", { class: `bar ${side}` }, ...(count ? [mark] : []), `${data.isDiff ? `${side} ` : ""}${number(count)}`);
  }

  const rows = bands.map((band) => {
    const { label, tone } = data.bands[band];
    return element("tr", { class: tone }, heading("row", label), element("td", {}, ...sides.map((side) => bar(band, side))));
  });
  return element("table", { "data-dtype": dtype }, element("caption", {}, dtype), element("tbody", {}, ...rows));
}

function drawPlots(selected) {
  const bandsOf = (group) => Object.values(group.bands).filter((band) => band !== null);
  const judged = selected.groups.filter((group) => bandsOf(group).length);
  const bands = distinct(judged.flatMap(bandsOf)).sort((first, second) => first - second);
  const dtypes = [...Map.groupBy(judged, (group) => group.slice.dtype)];
  dtypes.sort(([first], [second]) => DTYPES.indexOf(first) - DTYPES.indexOf(second));
  byId("plots").replaceChildren(...dtypes.map(([dtype, some]) => plot(dtype, some, bands)));
  byId("errors").hidden = !judged.length;
}
