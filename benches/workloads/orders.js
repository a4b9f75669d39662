// A small web back end: parses JSON orders, validates and prices them, renders receipts, and
// suggests corrections for misspelt product names.

let seed = 1;
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const word = () => String.fromCharCode(...many(4 + below(8), () => 97 + below(26)));

const products = many(400, () => ({ name: word(), cents: 99 + below(20000) }));
const catalogue = new Map(products.map((product) => [product.name, product]));

function request(id) {
  const items = many(1 + below(8), () => ({
    product: products[below(products.length)].name + (below(1500) ? "" : "x"),
    quantity: 1 + below(5),
  }));
  return JSON.stringify({ id, email: `${word()}@shop${below(50)}.example`, items });
}

function editDistance(a, b) {
  let row = Uint8Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 1; i <= a.length; i++) {
    const next = new Uint8Array(row.length).fill(i);
    for (let j = 1; j <= b.length; j++)
      next[j] = Math.min(row[j] + 1, next[j - 1] + 1, row[j - 1] + (a[i - 1] !== b[j - 1]));
    row = next;
  }
  return row[b.length];
}

class UnknownProduct extends Error {
  constructor(name) {
    const ranked = products.map((product) => [editDistance(name, product.name), product.name]);
    super(`${name}: did you mean ${ranked.sort(([a], [b]) => a - b)[0][1]}?`);
  }
}

class Order {
  constructor({ id, email, items }) {
    this.id = id;
    this.shop = /^[a-z]+@(?<shop>\w+)\.example$/.exec(email).groups.shop;
    this.lines = items.map((item) => {
      if (!catalogue.has(item.product)) throw new UnknownProduct(item.product);
      return { ...item, cents: catalogue.get(item.product).cents * item.quantity };
    });
  }

  get cents() {
    return this.lines.reduce((sum, line) => sum + line.cents, 0);
  }

  *receipt() {
    for (const { product, quantity, cents } of this.lines) {
      const name = product.replace(/^./, (initial) => initial.toUpperCase());
      yield `<li>${quantity} x ${name.padEnd(12)} ${(cents / 100).toFixed(2)}</li>`;
    }
  }
}

const shops = {};
for (let id = 0; id < 18000; id++) {
  try {
    const order = new Order(JSON.parse(request(id)));
    (shops[order.shop] ??= []).push({ order, page: [...order.receipt()].join("\n") });
  } catch (error) {
    if (!(error instanceof UnknownProduct)) throw error;
    console.log(error.message);
  }
}
for (const [shop, sales] of Object.entries(shops)) {
  sales.sort((a, b) => b.order.cents - a.order.cents);
  console.log(shop, sales.length, sales[0].order.id, sales[0].page);
}
