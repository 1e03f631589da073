const REFRESH_MS = 2000, PATIENCE_MS = 3000;
let heardAt = Date.now(), answering = true;

// Changes only what differs, so that scroll positions, the focus and a selection stay where they are.
function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const {name, value} of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const unmatched = [...old.childNodes];
  const children = [...fresh.childNodes].map(child => {
    const place = unmatched.findIndex(each => each.nodeName === child.nodeName && each.id === child.id);
    if (place < 0) return child;
    const [match] = unmatched.splice(place, 1);
    update(match, child);
    return match;
  });
  for (const gone of unmatched) gone.remove();
  // Moving an element would reset it, so only new elements and text are put into place around the others.
  let next = null;
  for (const child of children.reverse()) {
    const stays = child.parentNode === old && (child.nodeType === Node.ELEMENT_NODE
      ? !next || child.compareDocumentPosition(next) & Node.DOCUMENT_POSITION_FOLLOWING
      : child.nextSibling === next);
    if (!stays) old.insertBefore(child, next);
    next = child;
  }
}

function isSelected(node) {
  return !getSelection().isCollapsed && getSelection().containsNode(node, true);
}

function showAge() {
  const seconds = Math.round((Date.now() - heardAt) / 1000);
  document.getElementById("age").textContent = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  document.getElementById("lost").hidden = answering;
  document.body.classList.toggle("stale", !answering);
}

async function refresh() {
  if (document.hidden) await new Promise(shown => document.addEventListener("visibilitychange", shown, {once: true}));
  // A suspended node accepts the connection and says nothing. The request goes on, in case it is only busy.
  const overdue = setTimeout(() => { answering = false; showAge(); }, PATIENCE_MS);
  try {
    const fresh = document.createElement("template");
    fresh.innerHTML = await (await fetch("/", {signal: AbortSignal.timeout(30000)})).text();
    update(document.querySelector("main"), fresh.content.querySelector("main"));
    document.title = fresh.content.querySelector("title").textContent;
    [heardAt, answering] = [Date.now(), true];
  } catch {
    answering = false;
  }
  clearTimeout(overdue);
  showAge();
  setTimeout(refresh, REFRESH_MS);
}
setTimeout(refresh, REFRESH_MS);
setInterval(showAge, 1000);
