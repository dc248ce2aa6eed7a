"""Synthetic datasets for trying nbmagic. No row describes a real phone, book, customer or house."""

import numpy as np
import pandas as pd

N_PRICE_CLASSES = 4
_BRAND_EFFECTS = {"Alder": -0.25, "Birch": -0.1, "Cedar": 0.0, "Juniper": 0.1, "Rowan": 0.35}
_BODY_EFFECTS = {"plastic": -0.1, "metal": 0.1, "glass": 0.2}

# Genre -> (prior, median page count, correlated genre, vocabulary).
_GENRES = {
    "Fantasy": (
        0.19,
        480,
        "Adventure",
        "dragon wizard kingdom spell sword curse throne magic elves",
    ),
    "Romance": (
        0.18,
        320,
        "History",
        "love heart wedding kiss passion bride longing letters dance",
    ),
    "Mystery": (
        0.17,
        340,
        "Horror",
        "detective murder clue suspect alibi inspector poison witness",
    ),
    "Science Fiction": (0.14, 400, "Adventure", "planet robot starship alien colony orbit galaxy"),
    "History": (0.12, 520, "Biography", "empire war century revolution queen siege treaty dynasty"),
    "Adventure": (
        0.1,
        300,
        "Fantasy",
        "voyage island treasure jungle expedition pirates storm map",
    ),
    "Horror": (0.05, 310, "Mystery", "ghost haunted nightmare blood grave terror cellar screams"),
    "Biography": (0.03, 420, "History", "memoir childhood career diaries fame portrait interviews"),
    "Poetry": (0.02, 110, "Romance", "poems verse sonnets rhyme elegy stanzas lyric seasons"),
}
_GENERIC_WORDS = (
    "family secret city journey friend stranger night house promise truth winter river village "
    "daughter brother memory choice road morning world past future silence danger home"
)
_SENTENCE_TEMPLATES = (
    "A story of {} and {}, and of the {} behind them.",
    "When the {} meets the {}, only {} remains.",
    "Nobody expects the {} to lead from {} to {}.",
    "Between {} and {} lies the {}.",
    "It begins with the {}, turns on the {} and ends in {}.",
)
_TITLE_TEMPLATES = ("The {} of the {}", "{} and {}", "A {} for the {}", "The Last {} in the {}")


def make_phones(n_rows: int = 2000, random_state: int | None = 0) -> pd.DataFrame:
    """Generate a table of phones with continuous, binary, count and categorical columns.

    Parameters
    ----------
    n_rows : int
        Number of phones.
    random_state : int or None
        Random seed. The same seed gives the same table.

    Returns
    -------
    DataFrame
        The target, `price_range`, has four balanced classes from 0 (cheapest) to 3. `fc` and `pc`
        are the front and main cameras' megapixels; `sc_h` and `sc_w` are the screen size in cm.

    Examples
    --------
    >>> make_phones(100)["price_range"].value_counts().tolist()
    [25, 25, 25, 25]
    """
    rng = np.random.default_rng(random_state)
    quality = rng.normal(size=n_rows)  # The latent factor that correlates the columns.

    def sample_correlated(correlation: float) -> np.ndarray:
        return correlation * quality + np.sqrt(1 - correlation**2) * rng.normal(size=n_rows)

    memory, battery, sharpness = (
        sample_correlated(0.7),
        sample_correlated(0.3),
        sample_correlated(0.4),
    )
    brand = rng.choice(list(_BRAND_EFFECTS), n_rows, p=[0.3, 0.25, 0.2, 0.15, 0.1])
    body = np.array(list(_BODY_EFFECTS))[np.digitize(sample_correlated(0.5), [0.0, 0.9])]
    phones = pd.DataFrame(
        {
            "ram": np.round(2000 * np.exp(0.4 * memory)).astype(int),
            "battery_power": np.round(np.maximum(3000 + 550 * battery, 800)).astype(int),
            "px_height": np.round(1400 * np.exp(0.2 * sharpness)).astype(int),
            "clock_speed": np.round(np.maximum(1.9 + 0.4 * sample_correlated(0.4), 0.5), 1),
            "mobile_wt": np.round(165 + 20 * sample_correlated(-0.1), 1),
            "fc": rng.poisson(3 * np.exp(0.35 * sample_correlated(0.6))),
            "pc": rng.poisson(7 * np.exp(0.35 * sample_correlated(0.6))),
            "sc_h": 9 + rng.binomial(9, 0.5, n_rows),
            "sc_w": 4 + rng.binomial(5, 0.5, n_rows),
            "extra_lenses": rng.poisson(0.7 * np.exp(0.4 * sample_correlated(0.5))),
            "dual_sim": rng.integers(2, size=n_rows),
            "five_g": (sample_correlated(0.5) > 0.2).astype(int),
            "waterproof": np.where(sample_correlated(0.4) > 0.5, "yes", "no"),
            "brand": brand,
            "body": body,
        }
    )
    price = memory + 0.35 * battery + 0.3 * sharpness + 0.3 * phones["five_g"]
    price += phones["brand"].map(_BRAND_EFFECTS) + phones["body"].map(_BODY_EFFECTS)
    price += 0.15 * rng.normal(size=n_rows)
    phones["price_range"] = (
        np.argsort(np.argsort(price.to_numpy())) * N_PRICE_CLASSES // max(n_rows, 1)
    )
    return phones


def make_books(n_rows: int = 2000, random_state: int | None = 0) -> pd.DataFrame:
    """Generate a multilabel table of books with free-text columns.

    Parameters
    ----------
    n_rows : int
        Number of books.
    random_state : int or None
        Random seed. The same seed gives the same table.

    Returns
    -------
    DataFrame
        `title`, `description`, `pages`, and the target `genres`: lists of one to three of nine.

    Examples
    --------
    >>> make_books(10).columns.tolist()
    ['title', 'description', 'pages', 'genres']
    """
    rng = np.random.default_rng(random_state)
    genre_names = list(_GENRES)
    priors = [prior for prior, *_ in _GENRES.values()]
    vocabularies = {name: words.split() for name, (*_, words) in _GENRES.items()}
    generic_words = _GENERIC_WORDS.split()

    def sample_item(items: list[str] | tuple[str, ...]) -> str:
        return items[int(rng.random() * len(items))]

    def sample_word(genres: list[str]) -> str:
        # Draw some words from a random genre, so that the text does not determine the labels.
        draw = rng.random()
        return sample_item(
            generic_words
            if draw < 0.5
            else vocabularies[sample_item(genres if draw < 0.88 else genre_names)]
        )

    books = []
    for primary, secondary in rng.choice(genre_names, (n_rows, 2), p=priors).tolist():
        _, pages, companion, _ = _GENRES[primary]
        candidates = zip((primary, companion, secondary), (1, 0.3, 0.25), strict=True)
        genres = sorted({genre for genre, probability in candidates if rng.random() < probability})
        title = sample_item(_TITLE_TEMPLATES).format(
            sample_word(genres).title(), sample_word(genres).title()
        )
        sentences = [
            sample_item(_SENTENCE_TEMPLATES).format(*(sample_word(genres) for _ in range(3)))
            for _ in range(rng.integers(3, 7))
        ]
        books.append((title, " ".join(sentences), round(pages * rng.lognormal(0, 0.3)), genres))
    return pd.DataFrame(books, columns=["title", "description", "pages", "genres"])


def make_customers(n_rows: int = 3000, random_state: int | None = 0) -> pd.DataFrame:
    """Generate a table of subscribers, about a quarter of whom churn.

    Parameters
    ----------
    n_rows : int
        Number of customers.
    random_state : int or None
        Random seed. The same seed gives the same table.

    Returns
    -------
    DataFrame
        An ID, six columns that describe the subscription, and the target `status`: "churned" or
        "stayed". `region` has no effect.

    Examples
    --------
    >>> sorted(make_customers(100)["status"].unique())
    ['churned', 'stayed']
    """
    rng = np.random.default_rng(random_state)
    contract_index = rng.choice(3, n_rows, p=[0.55, 0.25, 0.2])
    customers = pd.DataFrame(
        {
            "customer_id": [f"C{number:06}" for number in rng.permutation(n_rows)],
            "contract": np.array(["monthly", "one year", "two years"])[contract_index],
            "months": np.ceil(rng.gamma(1.3 + contract_index, 14)).astype(int),
            "monthly_fee": np.round(rng.uniform(20, 110, n_rows), 2),
            "support_calls": rng.poisson(1.1, n_rows),
            "autopay": np.where(rng.random(n_rows) < 0.45, "yes", "no"),
            "region": rng.choice(["north", "east", "south", "west"], n_rows),
        }
    )
    log_odds = (
        -1.1 * contract_index - 0.7 * np.log(customers["months"]) + 0.022 * customers["monthly_fee"]
    )
    log_odds += 0.55 * customers["support_calls"] - 0.7 * (customers["autopay"] == "yes") - 0.5
    customers["status"] = np.where(log_odds + rng.logistic(size=n_rows) > 0, "churned", "stayed")
    return customers


def make_houses(n_rows: int = 2_000, random_state: int | None = 0) -> pd.DataFrame:
    """Generate a table of house sales, with the numeric target `price`.

    Parameters
    ----------
    n_rows : int, default 2000
    random_state : int, default 0

    Returns
    -------
    DataFrame
        The effects multiply, so the errors grow with the price.

    Examples
    --------
    >>> import nbmagic
    >>> nbmagic.datasets.make_houses(100).shape
    (100, 8)
    """
    rng = np.random.default_rng(random_state)
    factors = {"Old Town": 1.3, "Riverside": 1.15, "Hillcrest": 1.0, "Northfield": 0.8}
    district = rng.choice(list(factors), n_rows)
    area = rng.lognormal(4.7, 0.3, n_rows).round()
    rooms = (area / 28 + rng.normal(0, 0.8, n_rows)).round().clip(1).astype(int)
    age, distance = rng.integers(0, 90, n_rows), rng.gamma(2, 3, n_rows).round(1)
    has_garden = rng.random(n_rows) < 0.45
    log_effects = 0.04 * rooms + 0.08 * has_garden + 0.25 * np.exp(-age / 20) - 0.02 * distance
    price = 9_000 * area**0.7 * pd.Series(district).map(factors) * np.exp(log_effects)
    return pd.DataFrame(
        {
            "house_id": np.arange(1, n_rows + 1),
            "district": district,
            "area_m2": area,
            "rooms": rooms,
            "age_years": age,
            "distance_km": distance,
            "garden": np.where(has_garden, "yes", "no"),
            "price": (price * rng.lognormal(0, 0.17, n_rows)).round(-2),
        }
    )
