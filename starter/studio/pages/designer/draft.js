import { post } from "../../core/api.js";
import { debounced } from "../../core/timing.js";

/** A team while it is edited. Listeners hear of "edit" at once, and of "verdict" when the server has checked it. */
export class Draft {
  #news = new EventTarget();
  #checkSoon = debounced(() => this.check(), 300);
  #stored;

  /** Problems, warnings and grants of the last check, and the template as it would be saved. */
  verdict = null;
  /** Text of the JSON view that is not yet a template. */
  unparsed = null;

  /** `basedOn` is the id that the save rules compare with. `version` is null until the team is saved. */
  constructor(origin) {
    this.adopt(origin);
  }

  /** A template that `isFresh` is stored nowhere, so it counts as unsaved from the start. */
  adopt({ template, basedOn, version, isFresh }) {
    Object.assign(this, { template, basedOn, version });
    this.#stored = isFresh ? null : JSON.stringify(template);
    this.edited();
  }

  get team() {
    return this.template.team;
  }

  /** Those of the last check. A draft with problems has none that can be trusted. */
  get notes() {
    return (this.verdict ? this.verdict.template : this.template)?.team.generation_notes ?? [];
  }

  get isUnsaved() {
    return this.unparsed !== null || JSON.stringify(this.template) !== this.#stored;
  }

  on(kind, listener) {
    this.#news.addEventListener(kind, listener);
  }

  edited() {
    this.#news.dispatchEvent(new Event("edit"));
    this.#checkSoon();
  }

  async check() {
    const asked = JSON.stringify(this.template);
    const verdict = await post("/teams/check", { template: this.template, basedOn: this.basedOn }).catch((error) => ({
      problems: [error.message],
      warnings: [],
      grants: [],
    }));
    if (asked !== JSON.stringify(this.template)) return;
    this.verdict = verdict;
    this.#news.dispatchEvent(new Event("verdict"));
  }

  /** `path` is spelled as in the server's messages: `team.nodes[0].tools`. */
  read(path) {
    return keysOf(path).reduce((value, key) => value?.[key], this.template);
  }

  /** Undefined removes the key, which leaves the field to its default. */
  write(path, value) {
    const keys = keysOf(path);
    const last = keys.pop();
    const owner = keys.reduce((block, key) => (block[key] ??= {}), this.template);
    if (value === undefined) delete owner[last];
    else owner[last] = value;
    this.edited();
  }
}

const keysOf = (path) => path.match(/\w+/g);
