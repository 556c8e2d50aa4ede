export function capitalize(word) {
  return word.charAt(0).toUpperCase() + word.slice(1);
}

export function slug(title) {
  const bare = title.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  return (bare.match(/[a-z0-9]+/g) ?? []).join("-");
}
