// A form for a tool's arguments. react-jsonschema-form lays it out; these controls give it exactly what is typed.

import { numberFrom, parse, stringify, textOf } from "./exact.js";
import { forForm, problemsOf, roundingIn, validator } from "./schemas.js";
import { ADDITIONAL_PROPERTY_FLAG, Component, Form, createContext, createRoot, flushSync, h, useContext, useLayoutEffect, useState } from "./vendor.js";

const [Sheet, Place, IsOption] = [createContext(), createContext(), createContext()];
const ONLY_WHAT_IS_TYPED = { emptyObjectFields: "skipDefaults", constAsDefaults: "never", arrayMinItems: { populate: "never" } };
const keyOf = (path) => JSON.stringify(path.map(String));
const idOf = (path, part) => `${part}-${encodeURIComponent(keyOf(path))}`;

function choicesOf(schema) {
  const options = schema.oneOf ?? schema.anyOf;
  if (options?.every((each) => "const" in each)) return options.map((each) => each.const);
  return schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" ? [true, false] : null);
}

/** `read` makes a value of a text, and `write` the reverse. */
const control = (tag, read, write) => function Control({ schema, formData, fieldPathId: { path, $id }, onChange, required }) {
  const [typed, setTyped] = useState("");
  const isWrong = useContext(Sheet).problems.some((each) => keyOf(each.field) === keyOf(path));
  const shared = { id: $id, "aria-label": useContext(IsOption) ? String(path.at(-1)) : undefined, "aria-invalid": isWrong, "aria-required": Boolean(required), "aria-describedby": `${idOf(path, "about")} ${idOf(path, "wrong")}` };
  const choices = choicesOf(schema);
  if (choices) {
    const chosen = choices.findIndex((each) => stringify(each) === stringify(formData));
    return h("select", { ...shared, value: chosen, onChange: (event) => onChange(choices[event.target.value], path) },
      h("option", { value: -1 }, schema.default == null ? "–" : `– (default: ${textOf(schema.default)})`),
      choices.map((each, index) => h("option", { value: index }, textOf(each) || '""')));
  }
  const valueOf = (text) => (text === "" ? undefined : read(text));
  const type = ({ target }) => {
    setTyped(target.value);
    onChange(valueOf(target.value), path);
  };
  const value = formData === undefined ? "" : stringify(valueOf(typed)) === stringify(formData) ? typed : write(formData);
  return h(tag, { ...shared, value, onChange: type, rows: 1, spellCheck: false, autoComplete: "off", placeholder: schema.default == null ? "" : textOf(schema.default) });
};

function jsonOrText(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

const Text = control("textarea", (text) => text, textOf);
const fields = {
  StringField: Text,
  BooleanField: Text,
  NumberField: control("input", (text) => numberFrom(text.trim()), textOf),
  FallbackField: control("textarea", jsonOrText, (value) => stringify(value)),
};

function FieldTemplate({ id, children, schema, required, fieldPathId: { path }, label, onKeyRenameBlur, onRemoveProperty }) {
  const { problems, shown } = useContext(Sheet);
  const isOption = useContext(Place) === keyOf(path); // its chooser has the name and the errors
  useLayoutEffect(() => {
    const field = { path, schema, required };
    shown.add(field);
    return () => shown.delete(field);
  });
  if (isOption) return h(IsOption.Provider, { value: true }, h("div", { className: "field" }, children));
  const name = typeof path.at(-1) === "number" ? `${path.at(-2)} ${path.at(-1) + 1}` : path.at(-1);
  const isGroup = !choicesOf(schema) && (["object", "array"].includes(schema.type) || schema.properties || schema.anyOf || schema.oneOf);
  const kind = isGroup || choicesOf(schema) ? "" : schema.type ?? "JSON or text";
  const title = [h("span", { className: "name" }, name), " ", h("span", { className: "quiet" }, [kind, required && "required"].filter(Boolean).join(", "))];
  const texts = new Set(problems.filter((each) => keyOf(each.field) === keyOf(path)).map((each) => [...each.path.slice(path.length), each.text].join(": ")));
  const parts = [
    ADDITIONAL_PROPERTY_FLAG in schema && h("div", { className: "bar" },
      h("input", { "aria-label": `Name of ${label}`, defaultValue: label, key: label, onBlur: onKeyRenameBlur }),
      h("button", { type: "button", onClick: onRemoveProperty }, "Remove")),
    h("div", { className: "quiet prose", id: idOf(path, "about") }, typeof schema.description === "string" ? schema.description : ""),
    h(Place.Provider, { value: keyOf(path) }, h(IsOption.Provider, { value: false }, children)),
    h("div", { className: "problem", id: idOf(path, "wrong") }, [...texts].join(" ")),
  ];
  if (!path.length) return h("div", null, ...parts);
  return isGroup ? h("fieldset", null, h("legend", null, title), ...parts) : h("div", { className: "field" }, h("label", { htmlFor: id }, title), ...parts);
}

const adder = (onClick, path) => h("button", { type: "button", onClick }, `Add to ${path.findLast((part) => typeof part === "string") ?? "the arguments"}`);
const translateString = (text, values) => (text === "New Value" ? "" : text.replace(/%(\d)/g, (_, n) => values?.[n - 1] ?? ""));
const templates = {
  FieldTemplate,
  ObjectFieldTemplate: ({ properties, schema, onAddProperty, fieldPathId }) =>
    [properties.map((each) => each.content), (schema.additionalProperties || schema.patternProperties) && adder(onAddProperty, fieldPathId.path)],
  ArrayFieldTemplate: ({ items, canAdd, onAddClick, fieldPathId }) => [items, canAdd && adder(onAddClick, fieldPathId.path)],
  ArrayFieldItemTemplate: ({ children, index, buttonsProps: { hasRemove, onRemoveItem } }) =>
    h("div", { className: "element" }, children, hasRemove && h("button", { type: "button", "aria-label": `Remove item ${index + 1}`, onClick: onRemoveItem }, "Remove")),
  CyclicSchemaExpandTemplate: ({ name, onExpand }) => h("p", null, h("button", { type: "button", onClick: onExpand }, `Fill in ${name}`)),
  MultiSchemaFieldTemplate: ({ selector, optionSchemaField }) => [h("label", { className: "field quiet" }, "Kind", selector), optionSchemaField],
};

/** An empty field is left out, unless it is required: then it is null, an empty text, list or object, or its only choice. */
function settled(data, shown) {
  const whole = parse(stringify(data ?? {}));
  const holderOf = (path) => path.slice(0, -1).reduce((value, key) => value?.[key], whole);
  const inner = [...shown].filter(({ path }) => path.length).sort((a, b) => b.path.length - a.path.length);
  for (const { path, required } of inner) {
    const [holder, key] = [holderOf(path), path.at(-1)];
    const isEmpty = holder?.[key] && typeof holder[key] === "object" && !Object.keys(holder[key]).length;
    if (isEmpty && !required && !Array.isArray(holder) && !inner.some((each) => keyOf(each.path) === keyOf(path) && !each.schema.type)) delete holder[key];
  }
  for (const { path, schema, required } of inner.reverse()) {
    const [holder, empty] = [holderOf(path), { string: "", array: [], object: {} }[schema.type]];
    const choices = choicesOf(schema);
    const only = schema.nullable ? null : !choices ? empty : choices.length === 1 ? choices[0] : undefined;
    if (required && holder && typeof holder === "object" && only !== undefined) holder[path.at(-1)] ??= only;
  }
  return whole;
}

/** For a schema that the library cannot lay out. */
class Guarded extends Component {
  state = {};
  static getDerivedStateFromError = () => ({ isBroken: true });
  componentDidCatch = () => this.props.onBroken();
  render = () => (this.state.isBroken ? null : this.props.children);
}

/** Draws into `node`. `draft` holds the `data` and, while the arguments are typed as JSON, that `text`. */
export function argumentsForm(node, original, draft) {
  const [schema, shown, root] = [forForm(original), new Set(), createRoot(node)];
  let problems = [];

  function read() {
    if (draft.text === undefined) {
      const value = settled(draft.data, shown);
      return [value, problemsOf(original, value)];
    }
    try {
      const value = parse(draft.text.trim() || "{}");
      return [value, value?.constructor === Object ? roundingIn(value) : [{ path: [], text: "Expected an object." }]];
    } catch (error) {
      return [undefined, [{ path: [], text: error.message }]];
    }
  }

  /** Undefined if something is wrong, which is then shown. */
  function check() {
    const [value, found] = read();
    const isShown = (path) => !path.length || [...shown].some((each) => keyOf(each.path) === keyOf(path));
    const fieldOf = (path) => (isShown(path) ? path : fieldOf(path.slice(0, -1)));
    problems = found.map((each) => ({ ...each, field: fieldOf(each.path) }));
    draw();
    return found.length ? undefined : value;
  }

  function toggle() {
    if (draft.text === undefined) [draft.text, problems] = [stringify(read()[0], 2), []];
    else if (check()) [draft.data, draft.text] = [read()[0], undefined];
    draw();
  }

  function draw() {
    const onChange = ({ formData }) => {
      draft.data = formData;
      setTimeout(problems.length ? check : draw); // once the fields that this brings are there
    };
    const onBroken = () => setTimeout(() => draft.text === undefined && toggle());
    const asJson = () => h("label", { className: "field" }, "Arguments, sent without a check",
      h("textarea", { rows: 8, spellCheck: false, defaultValue: draft.text, "aria-invalid": problems.length > 0, onChange: (event) => (draft.text = event.target.value) }),
      h("span", { className: "problem" }, problems.map((each) => [...each.path, each.text].join(": ")).join(" ")));
    const asFields = () => h(Guarded, { onBroken }, h(Sheet.Provider, { value: { problems, shown } },
      h(Form, { schema, validator, fields, templates, translateString, onChange, formData: draft.data, tagName: "div", experimental_defaultFormStateBehavior: ONLY_WHAT_IS_TYPED }, h("span"))));
    flushSync(() => root.render(h("div", null,
      h("button", { type: "button", className: "aside", onClick: toggle }, draft.text === undefined ? "Type as JSON" : "Use the form"),
      draft.text === undefined ? asFields() : asJson())));
  }

  draw();
  return check;
}
