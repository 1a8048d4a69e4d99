// Runs in the page's own world. No observer hears of a new shadow root, so this tells `world/watch.js` of each.
(() => {
  // The page may replace any of these, and call the result on an element of another frame.
  const [apply, send, Signal] = [Reflect.apply, EventTarget.prototype.dispatchEvent, Event];
  const documentOf = Object.getOwnPropertyDescriptor(Node.prototype, 'ownerDocument').get;
  Element.prototype.attachShadow = new Proxy(Element.prototype.attachShadow, {
    apply(real, host, args) {
      const root = apply(real, host, args);
      apply(send, apply(documentOf, host, []), [new Signal('tapproof:shadow')]);
      return root;
    },
  });
})();
