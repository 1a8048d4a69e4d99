// What an element is to a person: its role, name, value and state. Nothing here knows where it is drawn.

const table = rows => new Map(Object.entries(rows).flatMap(([role, names]) => names.split(' ').map(name => [name, role])));

const ARIA_ROLES = table({
  button: 'button', link: 'link', checkbox: 'checkbox menuitemcheckbox', radio: 'radio menuitemradio', switch: 'switch',
  slider: 'slider', picker: 'combobox', text_field: 'textbox spinbutton', search_field: 'searchbox', tab: 'tab',
  tab_bar: 'tablist', menu: 'menu menubar', menu_item: 'menuitem option treeitem', list: 'list listbox tree feed',
  cell: 'listitem row cell gridcell columnheader rowheader', table: 'table grid treegrid', heading: 'heading',
  image: 'img image', alert: 'dialog alertdialog', progress: 'progressbar meter', toolbar: 'toolbar',
  navigation_bar: 'navigation',
});
const TAG_ROLES = table({
  button: 'button summary', text_view: 'textarea', picker: 'select', heading: 'h1 h2 h3 h4 h5 h6', list: 'ul ol dl menu',
  cell: 'li tr td th', table: 'table', image: 'img svg canvas video', alert: 'dialog', progress: 'progress meter',
  navigation_bar: 'nav', web_view: 'iframe frame',
});
const INPUT_ROLES = table({
  button: 'button submit reset image file', checkbox: 'checkbox', radio: 'radio', slider: 'range',
  secure_text_field: 'password', search_field: 'search', picker: 'date time datetime-local month week color',
});
const FIELDS = new Set(['text_field', 'secure_text_field', 'search_field', 'text_view']);
const CONTROLS = new Set([...FIELDS, 'button', 'link', 'checkbox', 'radio', 'switch', 'slider', 'picker', 'tab', 'menu_item']);
const HANDLERS = new Set(['onclick', 'ondblclick', 'onmousedown', 'onmouseup', 'ontouchstart', 'ontouchend', 'onpointerdown', 'onpointerup']);

const squeeze = text => text?.replace(/\s+/g, ' ').trim() || undefined;
const isEditor = element => element.isContentEditable === true && element !== document.documentElement
  && (element === document.body || !element.parentElement?.isContentEditable);

const roleOf = remembered(element => {
  const aria = ARIA_ROLES.get(attribute(element, 'role')?.trim().split(' ')[0]);
  const tag = element.localName;
  if (tag === 'input') {
    const native = INPUT_ROLES.get(element.type) ?? 'text_field';
    return native === 'checkbox' && (aria === 'switch' || element.hasAttribute('switch')) ? 'switch' : native;
  }
  if (tag === 'textarea' || tag === 'select') return TAG_ROLES.get(tag);
  if (isEditor(element)) return FIELDS.has(aria) && element.ariaMultiLine !== 'true' ? aria : 'text_view';
  if (tag === 'a' && !aria) return element.hasAttribute('href') ? 'link' : undefined;
  if (tag === 'object' || tag === 'embed') return frameIds.has(element) ? 'web_view' : 'image';
  // A wrapper that calls itself a field is not the one that takes the text.
  if (FIELDS.has(aria) && element.querySelector('input, textarea, [contenteditable]')) return undefined;
  return aria ?? TAG_ROLES.get(tag);
});

const hasHandler = remembered(element => element.getAttributeNames().some(name => HANDLERS.has(name)));
const isOperable = remembered(element => element.control instanceof Element || CONTROLS.has(roleOf(element)) || hasHandler(element));

// The control that a touch on `node` operates.
const controlAt = remembered(node => {
  const found = closest(node, isOperable);
  return found instanceof HTMLLabelElement ? found.control ?? found : found;
});

// The words of a label, without those of the control inside it.
function wordsOf(node) {
  if (node instanceof Text) return node.data;
  if (!(node instanceof Element) || node.matches('select, textarea, script, style, [aria-hidden=true]')) return '';
  const inner = node instanceof HTMLImageElement ? node.alt : [...childrenOf(node)].map(wordsOf).join('');
  const { display } = getComputedStyle(node);
  return display.startsWith('inline') || display === 'contents' ? inner : ` ${inner} `;
}

function labelOf(element, role) {
  const ids = attribute(element, 'aria-labelledby')?.split(/\s+/) ?? [];
  return squeeze(ids.map(id => wordsOf(element.getRootNode().getElementById(id))).join(' '))
    ?? squeeze(attribute(element, 'aria-label'))
    ?? (role && (squeeze([...(element.labels ?? [])].map(wordsOf).join(' '))
      ?? squeeze(attribute(element, 'alt'))
      ?? squeeze(element.localName === 'svg' ? element.querySelector(':scope > title')?.textContent : undefined)
      ?? squeeze(attribute(element, 'title'))));
}

// biome-ignore lint/suspicious/noShadowRestrictedNames: nothing here calls the global one
function valueOf(element, role) {
  if (role === 'secure_text_field') return '•'.repeat([...element.value].length);
  if (element instanceof HTMLSelectElement) return [...element.selectedOptions].map(option => option.label).join(', ');
  if (element instanceof HTMLTextAreaElement) return element.value;
  if (element instanceof HTMLInputElement) return role === 'button' ? undefined : element.value;
  // An emptied editor keeps one line break, and an editor's spaces are often unbreakable ones.
  if (FIELDS.has(role)) return (element.innerText ?? '').replace(/\n$/, '').replaceAll('\u00a0', ' ');
  if (role !== 'slider' && role !== 'progress') return undefined;
  if (element instanceof HTMLProgressElement && element.position < 0) return undefined;
  return element.ariaValueText ?? element.ariaValueNow ?? element.value?.toString();
}

// The other name by which `select` knows what a control holds. An option's text comes before another's value.
function aliasOf(element, role) {
  if (!(element instanceof HTMLSelectElement)) return role === 'slider' ? element.ariaValueNow ?? undefined : undefined;
  return [...element.options].some(({ label }) => label === element.value) ? undefined : element.value;
}

function checkedOf(element, role) {
  if (role === 'checkbox' || role === 'radio' || role === 'switch') {
    return element instanceof HTMLInputElement ? element.checked : element.ariaChecked === 'true';
  }
  return role === 'button' && element.ariaPressed ? element.ariaPressed === 'true' : undefined;
}

// What an `<input>` button shows.
function captionOf(element) {
  if (!(element instanceof HTMLInputElement) || element.type === 'image') return undefined;
  const fallback = { submit: 'Submit', reset: 'Reset', file: 'Choose File' }[element.type];
  return squeeze(element.type === 'file' ? fallback : attribute(element, 'value') ?? fallback);
}

// The fields of the screen's element that need no geometry. Those left undefined keep their defaults.
function describe(element, role) {
  const identifier = attribute(element, 'data-testid') || attribute(element, 'id') || undefined;
  const label = labelOf(element, role);
  const busy = element.ariaBusy === 'true' || undefined;
  if (!role) return { identifier, label, busy };
  const checked = checkedOf(element, role);
  const hint = ['placeholder', 'aria-placeholder', 'data-placeholder'].map(name => attribute(element, name)).find(Boolean);
  return {
    identifier,
    label,
    busy,
    checked,
    value: checked === undefined ? valueOf(element, role) : checked ? 'On' : 'Off',
    value_alias: aliasOf(element, role),
    hint: FIELDS.has(role) ? squeeze(hint) : undefined,
    selected: element.ariaSelected === 'true' || (element.ariaCurrent ?? 'false') !== 'false' || undefined,
  };
}
