// Light or dark: the system's choice, until the user makes one.

import { iconButton } from "./elements.js";

const THEME = "callisto-theme";

export function themeButton() {
  const { style } = document.documentElement;
  style.colorScheme = localStorage.getItem(THEME) ?? "";
  return iconButton("theme", "Switch between light and dark", () => {
    const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = dark ? "light" : "dark";
    localStorage.setItem(THEME, style.colorScheme);
  });
}
