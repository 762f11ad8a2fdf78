// One file under review: its scored posts, the moderator's judgements of them, and the steps that can be undone.
// A judgement is a `decision` ("toxic", "clean" or null) and `spans`, which are null while they are the model's.
import { showProblem } from "./dom.js";
import { overlaps } from "./marked.js";
import { save } from "./storage.js";

const UNTOUCHED = { decision: null, spans: null };
const FIRST_VIEW = { flagged: "", label: "", status: "", order: "worst", at: null };
export const otherTabs = new BroadcastChannel("sinai-spans");

export function title({ name, sheet, column }) {
  return [name, sheet && `sheet “${sheet}”`, column && `column “${column}”`].filter(Boolean).join(", ");
}

export class Review {
  onChange = () => {}; // given the index of the post that changed
  onSaved = () => {};
  history = [];
  changedAt = 0;
  #savesUnderWay = 0;
  #saveFailed = false;
  #downloaded = true; // whether a download holds every change that this page has made

  constructor(content, view = FIRST_VIEW, stored = []) {
    Object.assign(this, { content, id: content.id, posts: content.posts, view: { ...view } });
    this.policy = content.scoring.policy; // the one to score under, which the moderator may change
    this.judgements = content.posts.map((post) => post.judgement ?? UNTOUCHED);
    for (const { index, decision, spans } of stored) this.judgements[index] = { decision, spans };
  }

  get summary() {
    const { id, name, sheet, column, openedAt } = this.content;
    return { id, name, sheet, column, openedAt, view: this.view, usedAt: Date.now() };
  }

  get saveState() {
    if (this.#saveFailed) return "failed";
    return this.#savesUnderWay ? "saving" : "saved";
  }

  get isAtRisk() {
    return this.saveState !== "saved" && !this.#downloaded;
  }

  spans(index) {
    const { decision, spans } = this.judgements[index];
    return decision === "clean" ? [] : (spans ?? this.posts[index].spans);
  }

  // The decision that agrees with what the post's card shows.
  decisionAsShown(index) {
    const { decision, spans } = this.judgements[index];
    if (decision) return decision;
    const isToxic = spans ? spans.length > 0 : this.posts[index].flagged;
    return isToxic ? "toxic" : "clean";
  }

  // A toxic post keeps the spans that the moderator saw, whatever a later model makes of it.
  decide(index, decision) {
    const { spans } = this.judgements[index];
    this.#change(index, { decision, spans: decision === "toxic" ? (spans ?? this.posts[index].spans) : spans });
  }

  // The new span takes the place of those that it overlaps. A clean post that is given a span becomes toxic.
  mark(index, range, label) {
    const kept = this.spans(index).filter((span) => !overlaps(span, range));
    const spans = [...kept, { ...range, label }].sort((one, other) => one.start - other.start);
    this.#change(index, { decision: this.judgements[index].decision && "toxic", spans });
  }

  setSpans(index, spans) {
    this.#change(index, { ...this.judgements[index], spans });
  }

  restoreModelSpans(index) {
    const isToxic = this.judgements[index].decision === "toxic";
    this.#change(index, isToxic ? { decision: "toxic", spans: this.posts[index].spans } : UNTOUCHED);
  }

  // Returns the index of the post that changed back, if there was a step to undo.
  undo() {
    const step = this.history.pop();
    if (step) this.#apply(step.index, step.before);
    return step?.index;
  }

  // This tab's earlier steps on the post can no longer be undone, since that would overwrite the other tab's work.
  takeFromOtherTab(index, judgement) {
    this.history = this.history.filter((step) => step.index !== index);
    this.judgements[index] = judgement;
    this.onChange(index);
  }

  replaceScores({ posts, scoring }) {
    this.content = { ...this.content, posts, scoring };
    this.posts = posts;
    if (this.#saveFailed) this.saveWhole();
    else this.#save({ content: this.content });
  }

  noteDownload() {
    this.#downloaded = true;
  }

  changeView(changes) {
    Object.assign(this.view, changes);
    if (!this.#saveFailed) this.#save({});
  }

  saveWhole() {
    const judgements = this.judgements.flatMap((judgement, index) => (judgement === UNTOUCHED ? [] : this.#record(index)));
    return this.#save({ content: this.content, judgements });
  }

  #record(index) {
    return { id: this.id, index, ...this.judgements[index] };
  }

  #change(index, judgement) {
    const before = this.judgements[index];
    if (JSON.stringify(before) === JSON.stringify(judgement)) return;
    this.history.push({ index, before });
    this.#apply(index, judgement);
  }

  #apply(index, judgement) {
    this.judgements[index] = judgement;
    this.#downloaded = false;
    this.changedAt = performance.now();
    if (this.#saveFailed && !this.#savesUnderWay) this.saveWhole();
    else this.#save({ judgements: [this.#record(index)] });
    otherTabs.postMessage({ id: this.id, index, judgement });
    this.onChange(index);
  }

  async #save(parts) {
    this.#savesUnderWay++;
    try {
      await save({ summary: this.summary, ...parts });
      if (parts.content) this.#saveFailed = false;
    } catch {
      const message = `This browser cannot save the review of ${this.content.name}. Download it before you leave.`;
      if (!this.#saveFailed) showProblem(new Error(message));
      this.#saveFailed = true;
    }
    this.#savesUnderWay--;
    this.onSaved();
  }
}
