// One file under review: its scored posts, the moderator's judgements of them, and the steps that can be undone.
// A judgement is a `decision` ("toxic", "clean" or null) and `spans`, which are null while they are the model's.
// `isEdited` says whether the moderator changed those spans or only accepted them. A resumed download does not say.
import { showProblem } from "./dom.js";
import { save } from "./storage.js";

const UNTOUCHED = { decision: null, spans: null };
const FIRST_VIEW = { flagged: "", label: "", status: "", order: "worst", at: null };
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const otherTabs = new BroadcastChannel("sinai-spans");

export function title({ name, sheet, column }) {
  return [name, sheet && `sheet “${sheet}”`, column && `column “${column}”`].filter(Boolean).join(", ");
}

export class Review {
  onChange = () => {}; // given the index of the post that changed
  onSaved = () => {};
  history = []; // the steps that can be undone: the `index` of a post, and the `judgement` to give it back
  undone = []; // and those that can be redone
  changedAt = 0;
  #savesUnderWay = 0;
  #saveFailed = false;
  #downloaded = true; // whether a download holds every change that this page has made

  constructor(content, view = FIRST_VIEW, stored = []) {
    Object.assign(this, { content, id: content.id, posts: content.posts, view: { ...view } });
    // What to score under, which the moderator may change.
    this.policy = content.scoring.policy;
    this.chosenThreshold = content.scoring.chosenThreshold;
    this.judgements = content.posts.map((post) => post.judgement ?? UNTOUCHED);
    for (const { id, index, ...judgement } of stored) this.judgements[index] = judgement;
  }

  get summary() {
    const { id, name, sheet, column, encoding, openedAt } = this.content;
    return { id, name, sheet, column, encoding, openedAt, view: this.view, usedAt: Date.now() };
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

  get doneCount() {
    return this.judgements.filter(({ decision }) => decision).length;
  }

  // The indices of the posts whose spans were edited, but which teach nothing because they have no decision.
  get drafts() {
    return [...this.posts.keys()].filter((index) => !this.judgements[index].decision && this.differsFromModel(index));
  }

  differsFromModel(index) {
    const { spans } = this.judgements[index];
    return spans !== null && !isSame(spans, this.posts[index].spans);
  }

  // The decision that agrees with what the post's card shows.
  decisionAsShown(index) {
    const { decision, spans } = this.judgements[index];
    if (decision) return decision;
    const isToxic = spans ? spans.length > 0 : this.posts[index].flagged;
    return isToxic ? "toxic" : "clean";
  }

  decide(index, decision) {
    this.#change(index, this.#decided(index, decision));
  }

  // A clean post that is given a span becomes toxic.
  setSpans(index, spans) {
    const inOrder = spans.toSorted((one, other) => one.start - other.start || other.end - one.end);
    if (isSame(inOrder, this.spans(index))) return;
    this.#change(index, { decision: this.judgements[index].decision && "toxic", spans: inOrder, isEdited: true });
  }

  restoreModelSpans(index) {
    const isToxic = this.judgements[index].decision === "toxic";
    this.#change(index, isToxic ? this.#withModelSpans(index) : { ...UNTOUCHED });
  }

  // Each of these two returns the index of the post that changed, if there was a step to take.
  undo() {
    return this.#takeStep(this.history, this.undone);
  }

  redo() {
    return this.#takeStep(this.undone, this.history);
  }

  // This tab's earlier steps on the post can no longer be undone, since that would overwrite the other tab's work.
  takeFromOtherTab(index, judgement) {
    this.history = this.history.filter((step) => step.index !== index);
    this.undone = this.undone.filter((step) => step.index !== index);
    this.judgements[index] = judgement;
    this.onChange(index);
  }

  // Takes the work from another reading of the same file, and returns how many decisions that has kept.
  // With `isRespelt`, a row is the same post even if its letters differ. Its spans then no longer fit it.
  takeFromOtherReading(other, isRespelt) {
    const indexByRow = new Map(this.posts.map((post, index) => [post.row, index]));
    let kept = 0;
    other.judgements.forEach((judgement, otherIndex) => {
      const { row, text } = other.posts[otherIndex];
      const index = indexByRow.get(row);
      if (judgement === UNTOUCHED || index === undefined) return;
      if (text === this.posts[index].text) this.judgements[index] = judgement;
      else if (isRespelt) this.judgements[index] = this.#decided(index, judgement.decision);
      else return;
      otherTabs.postMessage({ id: this.id, index, judgement: this.judgements[index] });
      if (judgement.decision) kept++;
    });
    this.history = [];
    this.undone = [];
    this.saveWhole();
    return kept;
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

  // A toxic post keeps the spans that the moderator saw, whatever a later model makes of it. Any other keeps only edits.
  #decided(index, decision) {
    const before = this.judgements[index];
    if (decision === before.decision) return before;
    const hasOwnSpans = before.isEdited !== false && this.differsFromModel(index);
    if (hasOwnSpans) return { ...before, decision };
    return decision === "toxic" ? this.#withModelSpans(index) : { decision, spans: null };
  }

  #withModelSpans(index) {
    return { decision: "toxic", spans: this.posts[index].spans, isEdited: false };
  }

  #change(index, judgement) {
    if (isSame(this.judgements[index], judgement)) return;
    this.history.push({ index, judgement: this.judgements[index] });
    this.undone = [];
    this.#apply(index, judgement);
  }

  #takeStep(steps, oppositeSteps) {
    if (!steps.length) return undefined;
    const { index, judgement } = steps.pop();
    oppositeSteps.push({ index, judgement: this.judgements[index] });
    this.#apply(index, judgement);
    return index;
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
