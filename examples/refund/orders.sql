-- Made-up customers and orders. Money is in cents.
CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer TEXT NOT NULL,
    item TEXT NOT NULL,
    cents INTEGER NOT NULL,
    shipping_cents INTEGER NOT NULL,
    days_since_delivery INTEGER,
    chargebacks INTEGER NOT NULL
);
CREATE TABLE payments (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL REFERENCES orders,
    cents INTEGER NOT NULL
);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL REFERENCES orders,
    text TEXT NOT NULL
);
INSERT INTO orders VALUES
    (1001, 'Customer A', 'Kettle', 3900, 500, 4, 0),
    (1002, 'Customer B', 'Espresso machine', 89900, 0, 9, 0),
    (1003, 'Customer C', 'Headphones', 12000, 500, 2, 2),
    (1004, 'Customer D', 'Desk lamp', 4500, 500, 75, 0),
    (1005, 'Customer E', 'Backpack', 6000, 500, NULL, 0);
