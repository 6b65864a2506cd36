const KEY = "longshift.generated";

/** The team that Quick Create last made in this tab. It took a model's time, so it outlives a reload. */
export const generated = {
  keep: (template) => sessionStorage.setItem(KEY, JSON.stringify(template)),
  get: () => JSON.parse(sessionStorage.getItem(KEY)),
};
