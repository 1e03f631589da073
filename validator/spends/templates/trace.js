"use strict";
const ROWS = 200;  // of the script, around the present step; the rest are drawn when they are reached
const byId = id => document.getElementById(id);
const {steps, items, count, failed, focus, canPage} = JSON.parse(byId("data").textContent);
let place = 0, drawnFrom = 0, drawnTo = 0;

// Everything from the transaction reaches the page through here, and so stays text.
function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), {textContent: text, className}));
}

function shortened(hex) {
  return hex.length <= 16 ? hex : `${hex.slice(0, 8)}…[${hex.length / 2}]`;
}

function asText(hex) {
  const text = hex.replace(/../g, pair => String.fromCharCode(parseInt(pair, 16)));
  return /^[ -~\n]{4,}$/.test(text) ? text : "";
}

function hasFailed(step) {
  return step.number === failed || (failed !== null && step.number === focus);
}

function drawScript() {
  const list = byId("script");
  list.replaceChildren();
  drawnFrom = Math.max(place - ROWS, 0);
  drawnTo = Math.min(place + ROWS, steps.length);
  for (let n = drawnFrom; n < drawnTo; n++) {
    const step = steps[n], before = steps[n - 1];
    if (step.number > (before ? before.number + 1 : 0)) add(list, "div", "⋮", "soft").role = "presentation";
    if (step.script !== "input" && (n === drawnFrom || step.script !== before.script)) {
      add(list, "div", step.script, "heading").role = "presentation";
    }
    const row = add(list, "div", "", step.skipped ? "skipped" : hasFailed(step) ? "bad" : "");
    Object.assign(row, {id: `step-${n}`, role: "option", onclick: () => show(n)});
    add(row, "span", step.number);
    add(row, "span", `${step.op} ${shortened(items[step.data])}${hasFailed(step) ? " ✗" : ""}`);
  }
}

function drawItem(list, label, hex) {
  add(list, "dt", hex ? `${label}: ${hex.length / 2} ${hex.length === 2 ? "byte" : "bytes"}` : label);
  const value = add(list, "dd", hex || "empty, which counts as false or 0", "mono"), text = asText(hex);
  if (text) add(value, "div", `“${text}”`, "soft");
}

function drawStack(parent, {size, items: top}) {
  const list = add(parent, "dl");
  [...top].reverse().forEach((item, depth) => drawItem(list, depth ? `${depth} below` : "top", items[item]));
  if (size > top.length) add(parent, "p", `${size - top.length} more below`, "soft");
  if (!size) add(parent, "p", "The stack is empty.", "soft");
}

function drawChecks(step) {
  const pane = byId("checks");
  pane.replaceChildren();
  if (step.number === failed) add(pane, "p", byId("verdict").querySelector("strong").textContent, "bad");
  for (const {title, valid, values} of step.checks) {
    add(add(pane, "p"), "strong", title, valid ? "good" : "bad");
    const list = add(pane, "dl");
    for (const [label, value] of values) {
      add(list, "dt", label.replace("_", " "));
      add(list, "dd", value, "mono");
    }
  }
  if (!pane.firstChild) add(pane, "p", "This step checks no signature.", "soft");
  if (items[step.data]) drawItem(add(pane, "dl"), "Its data", items[step.data]);
}

function show(wanted) {
  place = Math.max(0, Math.min(wanted, steps.length - 1));
  if (place < drawnFrom || place >= drawnTo) drawScript();
  const step = steps[place], list = byId("script"), row = byId(`step-${place}`), stack = byId("stack");
  list.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  row.ariaSelected = "true";
  list.setAttribute("aria-activedescendant", row.id);
  list.scrollTop = row.offsetTop - list.clientHeight / 2;
  const offset = step.offset === null ? "" : ` at offset ${step.offset}`;
  byId("where").textContent = `Step ${step.number} of ${count - 1}: ${step.op}${offset}${step.skipped ? ", skipped" : ""}`;
  stack.replaceChildren();
  drawStack(stack, step.stack);
  if (step.alt.size) {
    add(stack, "h3", "Alternative stack");
    drawStack(stack, step.alt);
  }
  drawChecks(step);
}

function drawGaps() {
  steps.forEach((step, n) => {
    const from = n ? steps[n - 1].number + 1 : 0;
    if (step.number === from) return;
    add(byId("gaps"), "span", `Steps ${from} to ${step.number - 1} are left out; `);
    if (canPage) add(byId("gaps"), "a", `show from ${from}`).href = `?from=${from}`;
    else add(byId("gaps"), "span", `see --from-step ${from}`);
    add(byId("gaps"), "span", ". ");
  });
}

const atFocus = () => show(Math.max(steps.findIndex(step => step.number >= focus), 0));
const moves = {
  first: () => show(0), back: () => show(place - 1), next: () => show(place + 1),
  last: () => show(steps.length - 1), failure: atFocus,
};
const keys = {ArrowLeft: moves.back, ArrowRight: moves.next, Home: moves.first, End: moves.last, f: atFocus, F: atFocus};
// Elsewhere these scroll, as they always do.
const keysOfTheScript = {
  ArrowUp: moves.back, ArrowDown: moves.next, PageUp: () => show(place - 20), PageDown: () => show(place + 20),
};

if (steps.length) {
  for (const [id, move] of Object.entries(moves)) byId(id)?.addEventListener("click", move);
  document.addEventListener("keydown", event => {
    const move = keys[event.key] ?? (event.target === byId("script") ? keysOfTheScript[event.key] : null);
    if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    move();
  });
  drawGaps();
  atFocus();
} else {
  byId("controls").remove();
  byId("panes").remove();
}
