// Shortcuts and small conveniences. Every page also works without this file.

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.matches("input, select")) {
    const leaves = event.key === "Escape" || (event.key === "Enter" && event.target.closest(".decision"));
    if (leaves) event.target.blur();
    return;
  }
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!target) return;
  event.preventDefault();
  if (target.matches("input")) target.focus();
  else target.click();
});

// After Back, a browser puts back what was typed last, which the results on the page know nothing of.
addEventListener("pageshow", (event) => {
  if (event.persisted) document.querySelector("[data-follows-address]")?.reset();
});

// A changed tick or choice applies at once, so that the form never disagrees with the count beside it.
document.querySelector("[data-follows-address]")?.addEventListener("change", ({ target }) => {
  if (target.matches("select, [type=checkbox]")) target.form.requestSubmit();
});

const decision = document.querySelector(".decision");
if (decision) {
  const { reviewer, right_patient_id: rightPatient } = decision.elements;
  reviewer.value = sessionStorage.reviewer ?? reviewer.value;
  reviewer.addEventListener("input", () => (sessionStorage.reviewer = reviewer.value));
  const suggested = decision.querySelector("[data-suggested]");
  suggested?.addEventListener("click", () => (rightPatient.value = suggested.dataset.suggested));
}

for (const opened of document.querySelectorAll(".timeline [open]")) opened.scrollIntoView({ block: "nearest" });
