// A tool's schema as the form needs it, and what is wrong with a value by that schema.

import { rounded, textOf, tooPrecise } from "./exact.js";
import { Validator } from "./vendor.js";

const HOLD_SCHEMAS = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
const ARE_SCHEMAS = ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "if", "then", "else"];
const SHAPES = ["properties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref"];
const ONLY_SUM_UP = /^(\$ref|\$recursiveRef|(pattern|additional|unevaluated)?[pP]roperties|(prefix|additional|unevaluated)?[iI]tems|allOf|anyOf|if)$/;
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

/** A value that may be null is just one that may be left out, and a tuple or one of any shape is typed as JSON. */
export function forForm(schema, isRoot = true) {
  if (Array.isArray(schema)) return schema.map((each) => forForm(each, false));
  if (!schema || typeof schema !== "object") return schema;
  let { format, uniqueItems, $schema, ...own } = mapValues(schema, (value, key) => {
    if (HOLD_SCHEMAS.includes(key)) return mapValues(value ?? {}, (each) => forForm(each === true ? {} : each, false));
    return ARE_SCHEMAS.includes(key) ? forForm(value, false) : ["enum", "const", "default"].includes(key) ? value : rounded(value);
  });
  for (const key of ["anyOf", "oneOf"].filter((each) => Array.isArray(own[each]))) {
    const { [key]: all, ...rest } = own;
    const options = all.filter((option) => option?.type !== "null");
    own = options.length === 1 ? { ...options[0], ...rest } : { ...rest, [key]: options.map((option) => ({ title: option.$ref?.split("/").at(-1) ?? option.type, ...option })) };
    if (options.length < all.length) own.nullable = true;
  }
  if (Array.isArray(own.type) && own.type.includes("null")) own.nullable = true;
  const types = [own.type ?? []].flat().filter((type) => type !== "null" || own.type === "null");
  if (types[0] === "array") own.items ??= forForm({});
  const isOpen = Object.keys(own.additionalProperties || {}).every((key) => key === "title");
  if (isOpen) delete own.additionalProperties;
  const isTuple = own.prefixItems || Array.isArray(own.items);
  const isShapeless = !isRoot && types[0] === "object" && isOpen && !SHAPES.some((key) => key in own);
  if (types.length === 1 && !isShapeless && !isTuple) own.type = types[0];
  else delete own.type;
  return Object.keys(own).length ? own : { title: "any" }; // an empty schema would get no field
}

/** A schema that the library cannot read stops nothing: its server has the last word. */
function errorsOf(schema, value) {
  try {
    const draft = /draft-0[4-7]/.test(schema.$schema) ? "7" : "2020-12";
    return new Validator(rounded(schema), draft, false).validate(rounded(value)).errors;
  } catch {
    return [];
  }
}

/** By which the form chooses among the options of a schema. */
export const validator = {
  isValid: (schema, value, { $defs, definitions }) => value !== undefined && !errorsOf({ $defs, definitions, ...schema }, value).length,
  rawValidation: () => ({}),
  validateFormData: () => ({ errors: [], errorSchema: {} }),
};

export const roundingIn = (value) =>
  tooPrecise(value).map(([path, text]) => ({ path, text: `${textOf(text)} would arrive as ${Number(text)}: a decimal keeps about 17 digits.` }));

/** Each has the `path` of its field, and a `text`. */
export function problemsOf(schema, value) {
  const errors = errorsOf(schema, value).filter(({ keyword, error }) =>
    !ONLY_SUM_UP.test(keyword) && keyword !== "format" && !/Expected "null"|\(0 matches\)/.test(error));
  // The library also counts a property that has failed as one that is not allowed.
  const isEcho = (each) => each.keyword === "false" && errors.some((other) => other.keyword !== "false" && `${other.instanceLocation}/`.startsWith(`${each.instanceLocation}/`));
  const problems = errors.filter((each) => !isEcho(each)).map(({ instanceLocation, keyword, error }) => {
    const path = instanceLocation.split("/").slice(1).map((part) => decodeURI(part).replaceAll("~1", "/").replaceAll("~0", "~"));
    if (keyword === "required") return { path: [...path, error.match(/"(.*)"/s)[1]], text: "This is required." };
    if (keyword === "type") return { path, text: `Expected: ${error.match(/Expected (.*)\./)[1].replaceAll('"', "")}.` };
    return { path, text: keyword === "false" ? "This is not allowed." : error.replace(/^Instance/, "It") };
  });
  return [...problems, ...roundingIn(value)];
}
