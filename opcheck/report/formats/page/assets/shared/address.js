// All that a reader chooses is kept in the address, as #place?name=value, and the page is drawn from there.
// So a link, a reload, Back and Forward give the same view.
const address = {
  place: "",
  query: new URLSearchParams(),
  get: (name) => address.query.get(name) ?? "",
  all: (name) => address.query.getAll(name),

  // The address after `changes`. A value is a string or a list of them; an empty one removes its name.
  after({ place = address.place, ...changes }) {
    const query = new URLSearchParams(address.query);
    for (const [name, value] of Object.entries(changes)) {
      query.delete(name);
      for (const each of [value].flat()) if (each) query.append(name, each);
    }
    query.sort();
    const words = String(query).replaceAll("%2F", "/");
    return `#${place}${words && "?"}${words}`;
  },

  // Steps in a row of the same `gesture`, such as the letters of a search, take one entry in the history.
  go(changes, gesture = null) {
    const next = address.after(changes);
    if (next === address.after({})) return;
    history[gesture && gesture === address.gesture ? "replaceState" : "pushState"](null, "", next);
    address.read(gesture);
  },

  toggle(name, value) {
    const others = address.all(name).filter((each) => each !== value);
    address.go({ [name]: address.all(name).includes(value) ? others : [...others, value] });
  },

  read(gesture = null) {
    const [, place, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
    Object.assign(address, { place, query: new URLSearchParams(query), gesture });
    address.draw();
  },

  follow(draw) {
    address.draw = draw;
    addEventListener("popstate", () => address.read());
    address.read();
  },
};
