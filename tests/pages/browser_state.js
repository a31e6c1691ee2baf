// Writes and reports every kind of browser state that could outlive a read. Runs in windows and in workers.
// Every written value contains "marker", and no report of a clean slate does.

const isWindow = 'document' in self;
const fetchText = async (url) => (await fetch(url)).text();
const awaitEvent = (target, type) => new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));

const sharedChannels = {
  httpCookies: { write: () => fetchText('/set-cookie/fetch'), read: () => fetchText('/echo/cookie') },
  indexedDB: {
    write: () => awaitEvent(indexedDB.open('marker'), 'success'),
    read: async () => (await indexedDB.databases()).map(({ name }) => name),
  },
  cacheStorage: {
    write: async () => (await caches.open('marker')).put('/entry', new Response('marker')),
    read: () => caches.keys(),
  },
  fileSystem: {
    write: async () => (await navigator.storage.getDirectory()).getFileHandle('marker', { create: true }),
    read: async () => Array.fromAsync((await navigator.storage.getDirectory()).keys()),
  },
  storageBuckets: {
    write: async () => (await navigator.storageBuckets.open('marker')).caches.open('marker'),
    read: () => navigator.storageBuckets.keys(),
  },
  webLocks: {
    write: () =>
      new Promise((resolve) => {
        navigator.locks.request('marker', { mode: 'shared' }, () => new Promise(() => resolve()));
      }),
    read: async () => (await navigator.locks.query()).held.map(({ name }) => name),
  },
};

const windowChannels = {
  scriptCookies: {
    write() {
      document.cookie = 'script=marker; Path=/; Max-Age=600';
      document.cookie = 'script-partitioned=marker; Path=/; Secure; SameSite=None; Partitioned';
    },
    read: () => document.cookie,
  },
  localStorage: { write: () => localStorage.setItem('marker', 1), read: () => Object.keys(localStorage) },
  sessionStorage: { write: () => sessionStorage.setItem('marker', 1), read: () => Object.keys(sessionStorage) },
  windowName: { write: () => (window.name = 'marker'), read: () => window.name },
  history: { write: () => history.pushState('marker', '', '#marker'), read: () => [history.length, history.state] },
  navigation: {
    write: () => navigation.updateCurrentEntry({ state: 'marker' }),
    read: () => [
      navigation.entries().map((entry) => [new URL(entry.url).pathname, entry.getState()]),
      navigation.activation?.from?.url,
    ],
  },
  referrer: { read: () => document.referrer.replace(/:\d+/, '') },
  permissions: {
    write() {
      Notification.requestPermission();
      navigator.geolocation.getCurrentPosition(() => {});
      navigator.storage.persist();
    },
    read: () =>
      Promise.all(
        ['notifications', 'geolocation', 'persistent-storage'].map(
          async (name) => (await navigator.permissions.query({ name })).state,
        ),
      ),
  },
  // The browser sends cached credentials unprompted to the directory in which they were accepted.
  httpAuthentication: { read: () => fetchText('/echo/authorization') },
  serviceWorkers: {
    read: async () => (await navigator.serviceWorker.getRegistrations()).map(({ scope }) => new URL(scope).pathname),
  },
};

const channels = { ...sharedChannels, ...(isWindow && windowChannels) };

/** Starts all writes synchronously, as an unload handler must. */
self.writeState = (names = Object.keys(channels)) => Promise.all(names.map(async (name) => channels[name].write?.()));

/** Returns one line for each channel. */
self.readState = async () => {
  const readChannel = async ([name, { read }]) => `${name}=${JSON.stringify(await read())}`;
  return (await Promise.all(Object.entries(channels).map(readChannel))).join('\n');
};

/** Runs `script` in a new frame of `origin`, and returns its result. */
self.runInFrame = async (origin, script) => {
  const frame = document.createElement('iframe');
  frame.src = `${origin}/run?script=${encodeURIComponent(script)}`;
  document.body.append(frame);
  return (await awaitEvent(window, 'message')).data;
};

/** Runs `script` in a new `Worker` or `SharedWorker`, and returns its result. */
self.runInWorker = async (WorkerClass, script) => {
  const worker = new WorkerClass('/browser_state.js', { extendedLifetime: true });
  const port = worker.port ?? worker;
  port.start?.();
  port.postMessage(script);
  return (await awaitEvent(port, 'message')).data;
};

const AsyncFunction = (async () => {}).constructor;
self.runScript = (script) => new AsyncFunction(script)().catch((error) => `script failed: ${error}`);

function serveScripts(port) {
  port.addEventListener('message', async ({ data }) => port.postMessage(await self.runScript(data)));
  port.start?.();
}

if (!isWindow) {
  serveScripts(self);
  self.addEventListener('connect', ({ ports }) => serveScripts(ports[0]));
}
