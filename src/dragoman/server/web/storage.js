// What the browser keeps between visits. It may refuse, and the page must work all the same.

export function recall(name) {
  try {
    return JSON.parse(localStorage.getItem(`dragoman.${name}`));
  } catch {
    return null;
  }
}

/** Says whether the value was kept. */
export function keep(name, value) {
  try {
    localStorage.setItem(`dragoman.${name}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
