// Finds the tests that live inside source files: Rust's test items and doctests, Python's doctests, and Vitest's
// in-source blocks. This file is a separate bundle, since its parsers are large and seldom needed.
import type { SyntaxNode } from "@lezer/common";
import { parser as javascript } from "@lezer/javascript";
import { parser as python } from "@lezer/python";
import { parser as rust } from "@lezer/rust";
import type { Region } from "./regions.ts";

const TEST_ATTRIBUTE = /^#\[\s*(?:[\w:]*test(?:_case)?\b|cfg\((?![^\]]*not\(test\))[^\]]*\btest\b(?!["-]))/;
const DOC_LINES = /^(?:[ \t]*\/\/\/.*\r?\n)+|^(?:[ \t]*\/\/!.*\r?\n)+/gm;

export function findRustTests(text: string): Region[] {
  const regions: Region[] = [];
  const tree = rust.parse(text);
  const textOf = ({ from, to }: SyntaxNode): string => text.slice(from, to);
  tree.iterate({
    enter({ name, node, from, to }): boolean {
      const attributes = name === "AttributeItem" ? node.getChildren("Attribute") : [];
      if (!attributes.some((attribute) => TEST_ATTRIBUTE.test(textOf(attribute)))) return true;
      const key = `${pathOf(node, text)} ${headingOf(text, attributes.at(-1)?.to ?? from)}`;
      regions.push({ key, from, to, blank: "", atEnd: node.parent?.type.isTop ? textOf(node) : undefined });
      return false;
    },
  });
  const items = [...regions];
  for (const { 0: comment, index: from } of text.matchAll(DOC_LINES)) {
    const to = from + comment.length;
    const node = tree.resolveInner(from + comment.indexOf("//"), 1);
    const isInTest = items.some((item) => item.from <= from && from < item.to);
    if (node.name !== "LineComment" || isInTest || !comment.includes("```")) continue;
    const isInner = comment.trimStart().startsWith("//!");
    const key = `docs ${pathOf(node, text)} ${isInner ? "" : headingOf(text, to)}`;
    // Some crates do not compile if an item has no documentation.
    const blank = isInner ? "//! Documented.\n" : "/// Documented.\n";
    // A doctest runs whatever item it documents.
    const atEnd = `${comment.replace(/^([ \t]*)\/\/!/gm, "$1///")}mod deleted_docs_${from} {}`;
    regions.push({ key, from, to, blank, atEnd });
  }
  return regions.sort((a, b) => a.from - b.from);
}

export function findPythonTests(text: string): Region[] {
  const regions: Region[] = [];
  python.parse(text).iterate({
    enter({ name, node, from, to }): void {
      const isDocstring = name === "String" && node.parent?.name === "ExpressionStatement";
      if (isDocstring && text.slice(from, to).includes(">>>"))
        regions.push({ key: pathOf(node, text), from, to, blank: '"""Documented."""' });
    },
  });
  return regions;
}

export function findVitestBlocks(text: string): Region[] {
  const { topNode } = javascript.configure({ dialect: "ts" }).parse(text);
  return topNode
    .getChildren("IfStatement")
    .filter(({ from, to }) => /^if\s*\(\s*import\.meta\.vitest\b/.test(text.slice(from, to)))
    .map(({ from, to }) => ({ key: "vitest", from, to, blank: "", atEnd: text.slice(from, to) }));
}

/** Names the modules, types and functions that enclose a node. */
function pathOf(node: SyntaxNode, text: string): string {
  const names: string[] = [];
  for (let outer = node.parent; outer; outer = outer.parent)
    if (/^(Mod|Impl|Trait|Function)Item$|^(Class|Function)Definition$/.test(outer.name))
      names.push(headingOf(text, outer.from));
  return names.join(" in ");
}

/**
 * Returns the kind and the name of the item that starts here, without its visibility, modifiers and parameters, which a
 * change to product code may alter.
 */
function headingOf(text: string, from: number): string {
  const code = text.slice(from, from + 2000).replace(/^(?:\s|#\[.*\]|\/\/.*)*/, "");
  if (/^(impl|use)\b/.test(code)) return /^[^{;\n]*/.exec(code)?.[0] ?? "";
  return /^(?:(?:pub(?:\(.*?\))?|async|unsafe|const(?= fn))\s+)*(\w+!?\s*\w*)/.exec(code)?.[1] ?? "";
}
