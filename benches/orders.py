"""Short order messages with known answers, made from sentence templates and a seed.

The values are drawn first and then put into words, so each answer is right by construction. A message
has its sentences in one of several orders, and leaves out the optional facts that it does not have.
"""

import random
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field


class Buyer(BaseModel):
    name: str
    city: str | None = None


class Card(BaseModel):
    method: Literal["card"] = "card"
    digits: str = Field(pattern="^[0-9]{4}$", description="the card's last four digits")


class Invoice(BaseModel):
    method: Literal["invoice"] = "invoice"
    days: int


class Order(BaseModel):
    buyer: Buyer
    total: Decimal = Field(decimal_places=2)
    day: date
    payment: Annotated[Card | Invoice, Field(discriminator="method")]
    priority: Literal["normal", "urgent"] = Field("normal", description="urgent if the order is in a hurry")


INSTRUCTION = "Extract the order from this message.\n\n"
FIRST_NAMES = ["Ada", "Bo", "Carmen", "Dmitri", "Elif", "Grace", "Hugo", "Jonas", "Liam", "Maya", "Omar"]
LAST_NAMES = ["Berg", "Costa", "Evans", "Fischer", "Haddad", "Ito", "Jensen", "Novak", "Ruiz", "Singh"]
CITIES = ["Oslo", "Madrid", "Riga", "Toronto", "Nairobi", "Lima", "Osaka", "Dublin", "Denver", "Perth"]
PRODUCTS = ["notebooks", "lamps", "mugs", "cables", "brushes", "candles", "batteries", "towels"]
ORDERS = [
    "{who} ordered {product} for ${total} on {day}.",
    "On {day}, {who} spent ${total} on {product}.",
    "New order, {day}: {product}, {total} in all. The buyer is {who}.",
    "This is {who}. Please send the {product} (${total}). Today is {day}.",
]
PAYMENTS = {
    "card": ["Paid with the card ending in {}.", "Charge the Visa that ends {}."],
    "invoice": ["Send an invoice, due in {} days.", "To be paid by invoice within {} days."],
}
PRIORITIES = {
    "urgent": ["This is urgent!", "Please hurry.", "Urgent: ship today."],
    "normal": ["", "", "There is no rush."],
}


def make(count: int, seed: int) -> list[tuple[str, Order]]:
    dice = random.Random(seed)
    return [_order(dice) for _ in range(count)]


def _order(dice: random.Random) -> tuple[str, Order]:
    name = f"{dice.choice(FIRST_NAMES)} {dice.choice(LAST_NAMES)}"
    city = dice.choice([dice.choice(CITIES), None])
    digits, days = str(dice.randrange(1000, 10000)), dice.choice([7, 14, 30, 60])
    payment, detail = dice.choice([(Card(digits=digits), digits), (Invoice(days=days), days)])
    day, total = (
        date(2024, 1, 1) + timedelta(days=dice.randrange(730)),
        Decimal(dice.randint(50, 29999)) / 100,
    )
    priority: Any = dice.choice(list(PRIORITIES))
    first = dice.choice(ORDERS).format(
        who=f"{name} from {city}" if city else name,
        product=dice.choice(PRODUCTS),
        total=f"{total:.2f}",
        day=dice.choice([day.isoformat(), f"{day:%B} {day.day}, {day.year}", f"{day.day} {day:%B %Y}"]),
    )
    others = [dice.choice(PAYMENTS[payment.method]).format(detail), dice.choice(PRIORITIES[priority])]
    dice.shuffle(others)
    order = Order(buyer=Buyer(name=name, city=city), total=total, day=day, payment=payment, priority=priority)
    return " ".join(filter(None, [first, *others])), order
