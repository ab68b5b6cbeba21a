// The form of an alert: it takes what is typed, keeps it until it is saved, and suggests patients.

const saved = document.querySelector("[data-saved]");
if (saved) sessionStorage.removeItem(`draft ${saved.dataset.saved}`);

const form = document.querySelector(".decision");
if (form) {
  const { reviewer, right_patient: rightPatient, comment, seen } = form.elements;

  reviewer.value ||= localStorage.reviewer ?? "";
  reviewer.addEventListener("input", () => (localStorage.reviewer = reviewer.value));

  const draftName = `draft ${form.dataset.note}`;
  const keepDraft = () => {
    sessionStorage[draftName] = JSON.stringify({ seen: seen.value, rightPatient: rightPatient.value, comment: comment.value });
  };
  const draft = JSON.parse(sessionStorage[draftName] ?? "null");
  if ("refused" in form.dataset) keepDraft();
  else if (draft) {
    // If someone has decided meanwhile, what they said is shown, and the draft only fills what they left blank.
    const isCurrent = draft.seen === seen.value;
    if (isCurrent || !rightPatient.value) rightPatient.value = draft.rightPatient;
    if (isCurrent || !comment.value) comment.value = draft.comment;
  }
  form.addEventListener("input", keepDraft);

  for (const button of document.querySelectorAll("[data-choice]")) {
    button.addEventListener("click", () => {
      rightPatient.value = button.dataset.choice;
      keepDraft();
    });
  }

  rightPatient.addEventListener("input", async () => {
    const typed = rightPatient.value;
    const answer = await fetch(`${rightPatient.list.dataset.source}&who=${encodeURIComponent(typed)}`).catch(() => null);
    const labels = answer?.ok ? await answer.json() : [];
    if (typed !== rightPatient.value) return;
    // A browser hides an option unless its value or its text holds what was typed.
    const holdsTyped = (label) => label.toLowerCase().includes(typed.toLowerCase());
    rightPatient.list.replaceChildren(...labels.map((label) => new Option(holdsTyped(label) ? "" : typed, label)));
  });

  document.addEventListener("keydown", (event) => {
    if (event.target.matches("input")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const isTyping = /^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey && !event.altKey;
    if (!isTyping) return;
    comment.focus();
    comment.setSelectionRange(comment.value.length, comment.value.length);
  });
}
