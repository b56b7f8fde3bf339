// When a step's evidence changes under a reader, show how, and accept no decision until they have read it.

export function guardEvidence() {
  const card = document.querySelector("[data-evidence]");
  if (!card) return () => {};
  const notice = document.getElementById("evidence-changed");
  const present = () => JSON.parse(card.dataset.evidence);
  let read = card.querySelector("[data-decision] button:enabled") ? present() : null;

  const check = () => {
    const now = present();
    const deciding = card.querySelector("[data-decision]");
    // Until there is something to decide, there is nothing to have misread.
    if (!read && deciding?.querySelector("button:enabled")) read = now;
    const changes = [
      ...now.filter((line) => read && !read.includes(line)).map((line) => `New: ${line}`),
      ...(read ?? []).filter((line) => !now.includes(line)).map((line) => `Gone: ${line}`),
    ];
    notice.hidden = !(deciding && changes.length);
    notice.querySelector("ul").replaceChildren(...changes.map(listItem));
    deciding?.classList.toggle("unread", !notice.hidden);
  };

  notice.querySelector("button").addEventListener("click", () => {
    read = present();
    check();
  });
  card.addEventListener("submit", (event) => {
    if (!event.target.matches(".unread")) return;
    event.preventDefault();
    notice.querySelector("button").focus();
  });
  return check;
}

function listItem(text) {
  return Object.assign(document.createElement("li"), { textContent: text });
}
