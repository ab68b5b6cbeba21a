// Shortcuts and small conveniences. Every page also works without this file.

// A shortcut needs Alt, so that no typing can decide anything. A Mac types letters with that key alone.
const isMac = /Mac|iP/.test(navigator.platform);
if (isMac) document.querySelector("[data-modifier]")?.replaceChildren("For keys, hold ⌃⌥");

function shortcutOf(event) {
  if (event.metaKey || event.repeat) return null;
  if (event.altKey && event.ctrlKey === isMac) {
    return /^[a-z]$/i.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
  }
  return event.key === "/" && !event.ctrlKey && !event.target.matches("input, select") ? "/" : null;
}

document.addEventListener("keydown", (event) => {
  const key = shortcutOf(event);
  const target = key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (!target) return;
  event.preventDefault();
  if (target.matches("input")) target.focus();
  else target.click();
});

for (const form of document.querySelectorAll("[data-follows-address]")) {
  // After Back, a browser puts back what was typed last, which the results on the page know nothing of.
  addEventListener("pageshow", (event) => event.persisted && form.reset());
  // A changed tick or choice applies at once, so that the form never disagrees with the count beside it.
  form.addEventListener("change", ({ target }) => target.matches("select, [type=checkbox]") && form.requestSubmit());
}

// Only the timeline scrolls, so its patient's name stays in sight.
for (const timeline of document.querySelectorAll(".timeline")) {
  const opened = timeline.querySelector("[data-first]") ?? timeline.querySelector("[open]");
  const place = (element) => element.getBoundingClientRect().top - timeline.getBoundingClientRect().top;
  if (opened) timeline.scrollTop += place(opened);
  const mention = opened?.querySelector("mark.query");
  if (mention && place(mention) > timeline.clientHeight * 0.8) timeline.scrollTop += place(mention) - timeline.clientHeight / 2;
}
