// Runs in the page's own world. Only the markup shows a closed shadow root, and fetching that for every read is slow on a
// large page. So this notes each call that could make one, and until then tells `world/dom.js` that script has made none.
(() => {
  let isSeen = false;
  addEventListener('tapproof:closed!', () => (isSeen = true));
  addEventListener('tapproof:closed?', question => isSeen || question.preventDefault());

  // The element may be moved to any frame of the same origin, and each of those asks the frames around it.
  const Signal = Event;
  function note() {
    for (let own = window; own; own = own.frameElement?.ownerDocument.defaultView) own.dispatchEvent(new Signal('tapproof:closed!'));
  }

  const parsers = [Element.prototype, ShadowRoot.prototype].flatMap(owner => [[owner, 'setHTMLUnsafe'], [owner, 'setHTML']]);
  for (const [owner, name] of [[Element.prototype, 'attachShadow'], [Document, 'parseHTMLUnsafe'], [Document, 'parseHTML'], ...parsers]) {
    if (!owner[name]) continue;
    owner[name] = new Proxy(owner[name], {
      apply(real, self, args) {
        const made = Reflect.apply(real, self, args);
        if (name !== 'attachShadow' || made.mode === 'closed') note();
        return made;
      },
    });
  }
})();
