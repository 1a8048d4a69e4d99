// Reads an origin's storage as JSON, or fills it from that before the page's own scripts run. It is one expression.
({
  async save() {
    const done = request => new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }));
    const databases = [];
    for (const { name } of await indexedDB.databases()) {
      const database = await done(indexedDB.open(name));
      const stores = [];
      for (const storeName of database.objectStoreNames) {
        const store = database.transaction(storeName).objectStore(storeName);
        const indexes = [...store.indexNames].map(own => store.index(own)).map(({ name, keyPath, unique, multiEntry }) => ({ name, keyPath, unique, multiEntry }));
        const [keys, values] = await Promise.all([store.getAllKeys(), store.getAll()].map(done));
        stores.push({ name: storeName, keyPath: store.keyPath, autoIncrement: store.autoIncrement, indexes, keys, values });
      }
      databases.push({ name, version: database.version, stores });
      database.close();
    }
    return JSON.stringify({ origin, local: { ...localStorage }, session: { ...sessionStorage }, databases });
  },

  restore(saved) {
    if (origin !== saved.origin || window !== top) return;
    for (const [key, value] of Object.entries(saved.local)) localStorage.setItem(key, value);
    for (const [key, value] of Object.entries(saved.session)) sessionStorage.setItem(key, value);
    // The page's own `open` waits behind this one.
    for (const { name, version, stores } of saved.databases) {
      const request = indexedDB.open(name, version);
      request.onsuccess = () => request.result.close();
      request.onupgradeneeded = () => {
        for (const { name, keyPath, autoIncrement, indexes, keys, values } of stores) {
          const store = request.result.createObjectStore(name, { keyPath, autoIncrement });
          for (const index of indexes) store.createIndex(index.name, index.keyPath, index);
          for (const [at, value] of values.entries()) store.put(value, keyPath === null ? keys[at] : undefined);
        }
      };
    }
  },
})
