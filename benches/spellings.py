"""How often a small model gets a date or a number right that the text spells as people do.

python benches/spellings.py [--model NAME]

The sentences and their values are model-labelled. The remedies were worked out on them.
"""

import argparse
from datetime import date

from pydantic import BaseModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from maskwright.integrations.transformers import generate_many


class Order(BaseModel):
    buyer: str
    quantity: int
    day: date


DATES = """
1 March 2024 = 2024-03-01; March 5, 2023 = 2023-03-05
17th of June 2022 = 2022-06-17; Dec 24, 2021 = 2021-12-24
30 Sept 2020 = 2020-09-30; the fourth of July 2019 = 2019-07-04
25/12/2023 = 2023-12-25; 10/31/2022 = 2022-10-31
Monday, 8 January 2024 = 2024-01-08; April 2nd, 2025 = 2025-04-02
14.02.2021 = 2021-02-14; 2024/11/03 = 2024-11-03
12 May 2018 = 2018-05-12; Aug. 9, 2024 = 2024-08-09
3-Nov-2023 = 2023-11-03; October twelfth, 2020 = 2020-10-12
21 February 2025 = 2025-02-21; Friday, July 14, 2023 = 2023-07-14
2 Jan 2026 = 2026-01-02; 22nd April 2017 = 2017-04-22
7 December 2022 = 2022-12-07; June 11, 2024 = 2024-06-11
3rd of May 2021 = 2021-05-03; Jan 19, 2020 = 2020-01-19
16 Oct 2025 = 2025-10-16; the first of September 2023 = 2023-09-01
19/08/2024 = 2024-08-19; 07/23/2021 = 2021-07-23
Thursday, 6 April 2023 = 2023-04-06; November 22nd, 2019 = 2019-11-22
27.05.2022 = 2022-05-27; 2023/2/9 = 2023-02-09
10 July 2016 = 2016-07-10; Sep. 4, 2022 = 2022-09-04
15-Mar-2025 = 2025-03-15; February third, 2024 = 2024-02-03
29 August 2021 = 2021-08-29; Sunday, May 26, 2024 = 2024-05-26
5 Jun 2020 = 2020-06-05; 31st January 2018 = 2018-01-31
9 November 2021 = 2021-11-09; April 27, 2022 = 2022-04-27
23rd of October 2024 = 2024-10-23; Jul 8, 2019 = 2019-07-08
13 Feb 2023 = 2023-02-13; the tenth of June 2020 = 2020-06-10
28/03/2025 = 2025-03-28; 12/18/2020 = 2020-12-18
Tuesday, 2 May 2023 = 2023-05-02; January 21st, 2022 = 2022-01-21
18.09.2019 = 2019-09-18; 2021/6/30 = 2021-06-30
4 March 2015 = 2015-03-04; Oct. 15, 2023 = 2023-10-15
26-Aug-2022 = 2022-08-26; December fifth, 2021 = 2021-12-05
20 September 2024 = 2024-09-20; Saturday, March 8, 2025 = 2025-03-08
1 Dec 2018 = 2018-12-01; 3rd August 2020 = 2020-08-03
11 April 2020 = 2020-04-11; August 30, 2023 = 2023-08-30
2nd of February 2022 = 2022-02-02; Nov 17, 2025 = 2025-11-17
25 Jul 2021 = 2021-07-25; the ninth of May 2024 = 2024-05-09
16/01/2023 = 2023-01-16; 03/29/2024 = 2024-03-29
Wednesday, 12 June 2024 = 2024-06-12; September 3rd, 2018 = 2018-09-03
21.10.2020 = 2020-10-21; 2022/12/6 = 2022-12-06
8 January 2017 = 2017-01-08; Mar. 14, 2021 = 2021-03-14
7-Feb-2024 = 2024-02-07; July second, 2022 = 2022-07-02
19 December 2019 = 2019-12-19; Monday, October 9, 2023 = 2023-10-09
6 Sep 2025 = 2025-09-06; 24th May 2016 = 2016-05-24
14 June 2021 = 2021-06-14; February 8, 2025 = 2025-02-08
27th of March 2019 = 2019-03-27; Oct 3, 2022 = 2022-10-03
9 Apr 2024 = 2024-04-09; the sixth of November 2023 = 2023-11-06
30/05/2022 = 2022-05-30; 08/21/2023 = 2023-08-21
Friday, 13 December 2024 = 2024-12-13; May 19th, 2020 = 2020-05-19
17.07.2018 = 2018-07-17; 2025/1/28 = 2025-01-28
5 October 2021 = 2021-10-05; Feb. 26, 2019 = 2019-02-26
22-Jun-2023 = 2023-06-22; April eleventh, 2024 = 2024-04-11
12 August 2022 = 2022-08-12; Tuesday, January 7, 2025 = 2025-01-07
28 Nov 2017 = 2017-11-28; 1st July 2026 = 2026-07-01
"""
NUMBERS = """
three = 3; twelve = 12; twenty-five = 25; forty two = 42
a dozen = 12; two dozen = 24; one hundred = 100; 1,200 = 1200
two hundred and fifty = 250; fifteen = 15; 12,500 = 12500; a thousand = 1000
ninety-nine = 99; 3k = 3000; seventy = 70; three thousand five hundred = 3500
1.5 million = 1500000; a hundred and ten = 110; eighteen = 18; 2 400 = 2400
seven = 7; eleven = 11; thirty-six = 36; fifty eight = 58
half a dozen = 6; three dozen = 36; four hundred = 400; 4,750 = 4750
six hundred and twenty = 620; thirteen = 13; 30,000 = 30000; two thousand = 2000
eighty-one = 81; 5k = 5000; sixty = 60; one thousand two hundred = 1200
2.5 million = 2500000; a hundred and five = 105; nineteen = 19; 1 800 = 1800
nine = 9; fourteen = 14; forty-seven = 47; sixty three = 63
four dozen = 48; five dozen = 60; eight hundred = 800; 6,300 = 6300
three hundred and forty = 340; sixteen = 16; 75,000 = 75000; five thousand = 5000
fifty-five = 55; 12k = 12000; ninety = 90; two thousand four hundred = 2400
3.2 million = 3200000; a hundred and twenty = 120; seventeen = 17; 9 600 = 9600
eight = 8; twenty = 20; sixty-four = 64; seventy two = 72
ten dozen = 120; a couple of = 2; seven hundred = 700; 2,950 = 2950
nine hundred and five = 905; a score of = 20; 140,000 = 140000; ten thousand = 10000
twenty-nine = 29; 40k = 40000; eighty = 80; four thousand and fifty = 4050
1.8 million = 1800000; a hundred and sixty = 160; fifteen hundred = 1500; 15 000 = 15000
six = 6; thirty = 30; seventy-eight = 78; ninety one = 91
six dozen = 72; a pair of = 2; five hundred = 500; 8,125 = 8125
seven hundred and thirty = 730; four = 4; 250,000 = 250000; twelve thousand = 12000
forty-four = 44; 7k = 7000; fifty = 50; six thousand three hundred = 6300
4.5 million = 4500000; a hundred and one = 101; twelve hundred = 1200; 3 750 = 3750
"""
BUYERS, GOODS = ["Ada", "Bo", "Carla", "Dev", "Emil"], ["lamps", "chairs", "bolts", "tickets"]


def pairs(text: str) -> list[list[str]]:
    return [item.strip().split(" = ") for line in text.strip().splitlines() for item in line.split(";")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    arguments = parser.parse_args()
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
    wanted = {"day": pairs(DATES), "quantity": pairs(NUMBERS)}
    prompts = [
        f"{BUYERS[row % 5]} ordered {wanted['quantity'][row][0]} {GOODS[row % 4]} on {wanted['day'][row][0]}."
        for row in range(len(wanted["day"]))
    ]
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    generations = list(generate_many(model, tokenizer, prompts, Order, stream=True, max_tokens=64))
    for field, cases in wanted.items():
        right, wrong = [], []
        for (words, value), generation in zip(cases, generations, strict=True):
            given, probability = (
                getattr(generation.result(), field),
                generation.fields[f"/{field}"].probability,
            )
            (right if str(given) == value else wrong).append(probability)
            if str(given) != value:
                print(f"  {words!r} became {given}, with probability {probability:.2f}")
        doubted = [sum(it < 0.5 for it in group) for group in (wrong, right)]
        print(
            f"{field}: {len(right)} of {len(cases)} right; below 0.5: {doubted[0]} wrong, {doubted[1]} right"
        )


if __name__ == "__main__":
    main()
