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

const WIDGETS = '[role=combobox], [role=textbox], [aria-haspopup], [contenteditable=true], [contenteditable=""]';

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

const isDrawn = element => !isSpeck(boxOf(element.getBoundingClientRect()));

// What a person sees of a native field: itself, or the widget that is drawn beside or around a hidden one.
const widgetOf = remembered(field => {
  if (isDrawn(field)) return field;
  const beside = field.matches('select, textarea') ? [field.nextElementSibling, field.previousElementSibling] : [];
  const widgets = beside.flatMap(box => (box ? [box, ...box.querySelectorAll(WIDGETS)] : []));
  const isWidget = other => other.matches(WIDGETS) && isDrawn(other);
  // A date is typed into its first section.
  const section = parentOf(field)?.querySelector(':scope[role=group] [role=spinbutton]');
  return widgets.find(isWidget) ?? section ?? closest(parentOf(field), above => CONTROLS.has(roleOf(above))) ?? field;
});

// The control that a touch on `node` operates.
const controlAt = remembered(node => {
  const found = closest(node, isOperable);
  return found instanceof HTMLLabelElement && found.control ? widgetOf(found.control) : found;
});

// The words of a label, without those of the control inside it.
function wordsOf(node) {
  if (node instanceof Text) return node.data;
  if (!(node instanceof Element) || node.matches('select, textarea, script, style, [aria-hidden=true]')) return '';
  const inner = node instanceof HTMLImageElement ? node.alt : [...childrenOf(node)].map(wordsOf).join('');
  const { display } = getComputedStyle(node);
  return display.startsWith('inline') || display === 'contents' ? inner : ` ${inner} `;
}

// Each control's own `labels` would search the whole document again.
const labelsIn = remembered(root => Map.groupBy(root.querySelectorAll('label'), label => label.control));
const labelsOf = element => ('labels' in element && labelsIn(Node.prototype.getRootNode.call(element)).get(element)) || [];

function labelOf(element, role) {
  const ids = attribute(element, 'aria-labelledby')?.split(/\s+/) ?? [];
  return squeeze(ids.map(id => wordsOf(element.getRootNode().getElementById(id) ?? shadowOf(element)?.getElementById(id))).join(' '))
    ?? squeeze(attribute(element, 'aria-label'))
    ?? (role && (squeeze(labelsOf(element).map(wordsOf).join(' '))
      ?? squeeze(attribute(element, 'alt'))
      ?? squeeze(element.localName === 'svg' ? element.querySelector(':scope > title')?.textContent : undefined)
      ?? squeeze(attribute(element, 'title'))));
}

// biome-ignore lint/suspicious/noShadowRestrictedNames: nothing here calls the global one
function valueOf(element, role) {
  if (role === 'secure_text_field') return '•'.repeat([...element.value].length);
  if (element instanceof HTMLSelectElement) return [...element.selectedOptions].map(option => option.label).join(', ');
  if (element instanceof HTMLTextAreaElement) return element.value;
  if (element instanceof HTMLInputElement) return role === 'button' ? filesOf(element) : element.value;
  // An unset section of a date shows its form, as `MM`.
  if (attribute(element, 'role') === 'spinbutton' && element.ariaValueNow === null && /^(.)\1+$/.test(element.textContent) && !/\d/.test(element.textContent)) return '';
  // An emptied editor keeps one line break, and an editor's spaces are often unbreakable ones.
  if (FIELDS.has(role)) return editedText(element).replace(/\n$/, '').replaceAll('\u00a0', ' ');
  if (role !== 'slider' && role !== 'progress') return undefined;
  if (element instanceof HTMLProgressElement && element.position < 0) return undefined;
  return element.ariaValueText ?? element.ariaValueNow ?? element.value?.toString();
}

const filesOf = input => [...(input.files ?? [])].map(file => file.name).join(', ') || undefined;

// Without what an editor draws around its text and nobody can select: line numbers, a placeholder.
function editedText(editor) {
  const isAround = part => getComputedStyle(part).userSelect === 'none' || part.ariaHidden === 'true';
  const around = [...editor.querySelectorAll('[contenteditable=false]')].filter(isAround);
  if (!around.length) return editor.innerText ?? '';
  const textOf = node => {
    if (!(node instanceof Element)) return node instanceof Text ? node.data : '';
    if (around.includes(node)) return '';
    const text = around.some(part => node.contains(part)) ? [...node.childNodes].map(textOf).join('') : node.innerText ?? '';
    return getComputedStyle(node).display.startsWith('inline') || text.endsWith('\n') ? text : `${text}\n`;
  };
  return textOf(editor);
}

// What `select` was asked for, where a field keeps that in another form.
const askedOf = new WeakMap();

// The other name by which `select` knows what a control holds. An option's text comes before another's value.
function aliasOf(element, role) {
  if (askedOf.has(element) && askedOf.get(element).value === element.value) return askedOf.get(element).asked;
  if (!(element instanceof HTMLSelectElement)) return role === 'slider' ? element.ariaValueNow ?? undefined : undefined;
  return [...element.options].some(({ label }) => label === element.value) ? undefined : element.value;
}

function optionsOf(element) {
  if (!(element instanceof HTMLSelectElement)) return undefined;
  return [...element.options].filter(option => !option.hidden && !option.disabled).slice(0, 21).map(({ label }) => label);
}

// The name of a control that shows only an icon.
function iconNameOf(control) {
  const icon = control.querySelector('[title], [aria-label], img[alt], svg > title');
  const name = icon?.localName === 'title' ? icon.textContent : ['aria-label', 'alt', 'title'].map(own => icon && attribute(icon, own)).find(Boolean);
  return squeeze(name);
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
    options: optionsOf(element),
    hint: FIELDS.has(role) ? squeeze(hint) : undefined,
    selected: element.ariaSelected === 'true' || (element.ariaCurrent ?? 'false') !== 'false' || undefined,
  };
}
