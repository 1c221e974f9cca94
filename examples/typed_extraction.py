"""Extracts a typed object from a sentence, then asks how sure the model is of one answer."""

from typing import Literal

import torch
from pydantic import BaseModel, Field
from transformers import AutoModelForCausalLM, AutoTokenizer

from maskwright.integrations.transformers import choose, generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Person(BaseModel):
    name: str
    age: int = Field(ge=0, le=120)
    occupation: Literal["teacher", "engineer", "doctor"]
    city: str


tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
sentence = "Maria Lopez, 34, works as an engineer in Madrid."

person = generate(model, tokenizer, sentence, Person, instruction="Extract the person.")
print(repr(person))

question = f"{sentence} Which country does she work in? Answer with one word."
for country, probability in choose(model, tokenizer, question, ["Spain", "Sweden", "South Korea"]).items():
    print(f"{country}: {probability:.0%}")
