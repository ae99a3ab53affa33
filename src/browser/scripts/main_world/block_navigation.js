// Blocks cross-document navigation. It is a separate script, injected only where that is needed.
if (window === top) {
  /** @type {any} */ (window).navigation?.addEventListener('navigate', (/** @type {any} */ event) => {
    if (!event.destination.sameDocument) event.preventDefault();
  });
}
