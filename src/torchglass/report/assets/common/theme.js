// The theme is the system's until the reader chooses one.

import { iconButton } from "./dom.js";

const KEY = "torchglass-theme";
const root = document.documentElement;

function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // A notebook's frame has no storage.
  }
}

export function toggleTheme() {
  root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
  stored((storage) => storage.setItem(KEY, root.dataset.theme));
}

export function themeButton() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => {
    root.dataset.theme = stored((storage) => storage.getItem(KEY)) ?? (dark.matches ? "dark" : "light");
  };
  dark.addEventListener("change", follow);
  follow();
  return iconButton("theme", "Switch between light and dark (t)", toggleTheme);
}
