"""Sends ten minutes of orders and payments to Kafka, and prints the revenue that comes back.

python examples/kafka/shop.py [BROKER]
"""

import json
import sys
import time
from datetime import datetime, timedelta

from confluent_kafka import Consumer, Producer, TopicPartition

OPENING = datetime(2027, 1, 1, 9)
REGIONS = ("north", "south", "west")


def messages(seconds):
    """One order a second, of which four in five are paid."""
    for number in seconds:
        placed, key = OPENING + timedelta(seconds=number), str(number)
        order = {"orderId": number, "region": REGIONS[number % 3], "amount": 10 + number % 7}
        yield "orders", key, json.dumps({**order, "placedAt": str(placed)})
        if number % 5:
            yield (
                "payments",
                key,
                json.dumps({"orderId": number, "paidAt": str(placed + timedelta(seconds=3))}),
            )


def send(address, seconds):
    producer = Producer({"bootstrap.servers": address, "enable.idempotence": True})
    for topic, key, value in messages(seconds):
        producer.produce(topic, value, key)
    if producer.flush(30):
        raise SystemExit(f"no Kafka answers at {address}")


def print_revenue(address):
    """Waits for the pipeline's first message, and ends once it has been quiet for 15 seconds."""
    consumer = Consumer({"bootstrap.servers": address, "group.id": "shop", "allow.auto.create.topics": True})
    while not (partitions := consumer.list_topics("revenue", timeout=30).topics["revenue"].partitions):
        time.sleep(0.2)  # The broker makes the topic only after it has answered.
    consumer.assign([TopicPartition("revenue", each, 0) for each in partitions])
    while (message := consumer.poll(1)) is None:
        pass
    while message is not None:
        print(message.error() or message.value().decode())
        message = consumer.poll(15)


if __name__ == "__main__":
    broker = sys.argv[1] if sys.argv[1:] else "127.0.0.1:9092"
    send(broker, range(600))
    print_revenue(broker)
