// Making elements. Strings only ever become text nodes.

/**
 * @param {string} tag
 * @param {Record<string, unknown>} [properties]
 * @param {...(Node | string)} children
 * @returns {HTMLElement}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * The page's element with this id. The type has the properties of every control that the page uses.
 * @param {string} id
 * @returns {HTMLInputElement & HTMLDialogElement}
 */
export function byId(id) {
  return /** @type {HTMLInputElement & HTMLDialogElement} */ (document.getElementById(id));
}

/** @param {number} millis */
export function sleep(millis) {
  return new Promise((resolve) => setTimeout(resolve, millis));
}

/**
 * Makes the children of `parent` match `items`, and keeps each whose key has not changed.
 * @template T
 * @param {Element} parent
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @param {(item: T) => Element} make
 */
export function reconcile(parent, items, keyOf, make) {
  const children = [...parent.children];
  items.forEach((item, index) => {
    const [key, old] = [keyOf(item), children[index]];
    if (old && keys.get(old) === key) return;
    const made = make(item);
    keys.set(made, key);
    if (old) old.replaceWith(made);
    else parent.append(made);
  });
  children.slice(items.length).forEach((child) => child.remove());
}

/** @type {WeakMap<Element, string>} */
const keys = new WeakMap();
