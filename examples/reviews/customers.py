"""Posts made-up reviews, and now and then withdraws one, until it is stopped. It may be given a DSN."""

import random
import sys
import time

import psycopg

REVIEWS = [
    (1, "The package turned up two weeks late and the box was crushed."),
    (5, "Ordered on Monday, and the courier brought it the next morning."),
    (2, "Far too expensive for what you get."),
    (5, "A real bargain, worth every penny."),
    (1, "It runs flat after two hours and takes all night to recharge."),
    (4, "One charge lasts me the whole week."),
    (2, "I was on hold with the help desk for an hour and the agent was rude."),
    (5, "The service team answered my question at once and were very helpful."),
    (4, "Lovely shade of green."),
]
ENDINGS = ["", " Just my opinion.", " That is all.", " Make of that what you will."]

if __name__ == "__main__":
    dsn = sys.argv[1] if sys.argv[1:] else "postgresql://localhost:5480/tidewell"
    with psycopg.connect(dsn, autocommit=True) as connection:
        while True:
            stars, body = random.choice(REVIEWS)
            posted = "INSERT INTO reviews (stars, body) VALUES (%s, %s) RETURNING id"
            (id,) = connection.execute(posted, [stars, body + random.choice(ENDINGS)]).fetchone()
            if random.random() < 0.1:
                connection.execute("DELETE FROM reviews WHERE id = %s", [random.randint(1, id)])
            time.sleep(0.2)
