const users = [{ id: 1, name: "admin" }];

export function findUser(id) {
  return users.find((user) => user.id === id);
}

export function getUserCount() {
  return users.length;
}
