// Not a module, so that a chosen theme applies before the first paint.
{
  const root = document.documentElement;
  if (localStorage.theme) root.dataset.theme = localStorage.theme;
  document.addEventListener("click", ({ target }) => {
    if (!target.closest("[data-switch-theme]")) return;
    const dark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  });
}
