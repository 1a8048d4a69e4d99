// Readying a field for keys, and setting the controls that are not set by touch.

// What last put the caret where it is: {byKey} or {byTap, at}, with the field.
let placed = {};

const refusal = (code, message) => ({ code, message });
const caretOf = field => field?.selectionStart ?? (field?.isContentEditable ? `${handleOf(getSelection().focusNode ?? field)} ${getSelection().focusOffset}` : null);

// A tap that is only to give the focus lands anywhere in the text, and so does the caret of a field that has yet to be
// touched. A selection, and a caret that keys or the page have placed, are meant.
function isCaretMeant(field) {
  if (getSelection().type === 'Range' || placed.byKey === field) return true;
  if (placed.byTap === field && placed.at !== caretOf(field)) return true;
  return /__/.test(field.value ?? '') || (placed.byTap !== field && field.selectionStart > 0);
}

// The focused element, readied to `type` or to `clear`, or left as it is for a key.
function focus(purpose) {
  const element = focusedElement();
  if (!element) return null;
  if (frameIds.has(element)) return { frame: frameIds.get(element) };
  const role = roleOf(element);
  const isField = FIELDS.has(role);
  // An editor that draws its own text keeps its own selection, which only keys can make.
  const isPlain = 'select' in element && isDrawn(element) && (element.value !== '' || element.checkVisibility({ opacityProperty: true }));
  const isSink = isField && element.value === '' && (!isPlain || parentOf(element).clientHeight <= 1);
  if (isField && purpose === 'clear' && isPlain) element.select();
  else if (isField && purpose === 'type' && !isCaretMeant(element)) getSelection().modify('move', 'forward', 'documentboundary');
  return {
    field: isField,
    selected: isPlain && !isSink,
    empty: isField && !isSink && valueOf(element, role) === '',
    // One box of several, which hands the focus on as it fills.
    short: (element.maxLength > 0 && element.maxLength <= 8) || element.offsetWidth < 90,
  };
}

// A date or a time as the field shows it, or in ISO 8601, in the form that the field keeps.
function inputValueOf(type, written) {
  const two = number => number.padStart(2, '0');
  const clock = (_, hours, rest, half) => `${two(String(half ? (hours % 12) + (/p/i.test(half) ? 12 : 0) : hours))}${rest}`;
  // The browser draws its fields in its own language, whatever the page's is.
  const day = (_, month, date, year) => `${year}-${two(month)}-${two(date)}`;
  if (!['date', 'time', 'datetime-local'].includes(type)) return written;
  return written.trim().replace(/^(\d\d?)\/(\d\d?)\/(\d{4})/, day).replace(/(\d\d?)((?::\d\d){1,2})\s*([ap]m)?$/i, clock).replace(/,? +/, 'T');
}

// Sets a native picker or slider as its pop-up would. Gives null, or a refusal having changed nothing.
// For a slider or a wheel of the page's own it gives {takesKeys}.
function select(key, wanted) {
  const element = listed.get(key)?.element;
  if (!element?.isConnected) return refusal('stale_observation', 'the picker is no longer on the page');
  if (element.matches(':disabled') || element.readOnly) return refusal('element_not_ready', 'the picker is disabled');
  let apply;
  if (element instanceof HTMLSelectElement) {
    const options = [...element.options].filter(option => !option.hidden);
    const fold = text => squeeze(text.normalize()) ?? '';
    const option = options.find(({ label }) => fold(label) === fold(wanted)) ?? options.find(({ value }) => value === wanted);
    const choices = options.slice(0, 30).map(({ label }) => JSON.stringify(label)).join(', ') + (options.length > 30 ? ', ...' : '');
    if (!option) return refusal('element_not_found', `no option is ${JSON.stringify(wanted)}; the options are ${choices}`);
    if (option.matches(':disabled')) return refusal('element_not_ready', `the option ${JSON.stringify(wanted)} is disabled`);
    apply = () => (element.selectedIndex = option.index);
  } else if (element instanceof HTMLInputElement && ['picker', 'slider'].includes(roleOf(element))) {
    const [trial, value] = [document.createElement('input'), inputValueOf(element.type, wanted)];
    for (const name of ['type', 'min', 'max', 'step']) if (element.hasAttribute(name)) trial.setAttribute(name, attribute(element, name));
    trial.value = value;
    const isKept = element.type === 'range' ? Number(trial.value) === Number(value) : trial.value === value.toLowerCase() || trial.value === value;
    if (!isKept || !trial.validity.valid) {
      const limits = ['min', 'max', 'step'].filter(name => element[name]).map(name => `, ${name} ${element[name]}`).join('');
      return refusal('action_failed', `an input of type ${element.type}${limits} does not take ${JSON.stringify(wanted)}`);
    }
    if (value !== wanted) askedOf.set(element, { asked: wanted, value });
    apply = () => (element.value = value);
  } else if (!('select' in element) && ['slider', 'spinbutton'].includes(attribute(element, 'role'))) {
    const { least, most } = position(key);
    if (Number(wanted) < least || Number(wanted) > most) return refusal('action_failed', `it goes from ${least} to ${most}, so it does not take ${wanted}`);
    element.focus({ preventScroll: true });
    return { takesKeys: focusedElement() === element };
  } else return refusal('unsupported_action', 'only a native select, a slider, a wheel, or a date or time input can be set directly');
  element.focus({ preventScroll: true });
  apply();
  element.dispatchEvent(new Event('input', { bubbles: true, composed: true }));
  element.dispatchEvent(new Event('change', { bubbles: true }));
  return null;
}

// Where a slider or a wheel of the page's own stands.
function position(key) {
  const { element } = listed.get(key);
  const [now, least, most] = [element.ariaValueNow, element.ariaValueMin, element.ariaValueMax].map(parseFloat);
  return { text: element.ariaValueText ?? element.ariaValueNow ?? element.textContent, now, least, most, upright: element.ariaOrientation === 'vertical' };
}
