// An update must never turn a click on one control into a click on another.
const CONTROL = "button, a, input, summary, label";
const SETTLE_MS = 700;

let pointer = null;
let changedAt = -Infinity;

addEventListener("pointermove", ({ clientX, clientY }) => (pointer = [clientX, clientY]));
addEventListener(
  "click",
  (event) => {
    if (event.detail && performance.now() - changedAt < SETTLE_MS && event.target.closest("button, .button")) {
      event.preventDefault();
    }
  },
  true,
);

export function keepingPointerSteady(change) {
  const before = underPointer();
  const top = before?.getBoundingClientRect().top;
  const purpose = purposeOf(before);
  change();
  if (before?.isConnected && before.getBoundingClientRect().top !== top) {
    scrollBy(0, before.getBoundingClientRect().top - top);
  }
  const after = underPointer();
  if (after?.matches("button, .button") && purposeOf(after) !== purpose) changedAt = performance.now();
}

function underPointer() {
  return pointer && document.elementFromPoint(...pointer)?.closest(CONTROL);
}

function purposeOf(control) {
  return control && `${control.textContent} ${control.value} ${control.href} ${control.form?.action}`;
}
