// The HTML libraries. This file is a separate bundle, which loads when the first page is converted.
export { default as sniffEncoding } from "html-encoding-sniffer";
export { NodeHtmlMarkdown } from "node-html-markdown";
export { type HTMLElement, parse } from "node-html-parser";
export { parse as parseDocument, serialize } from "parse5";
