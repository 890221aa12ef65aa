"""The words of the generated world, in English, German and Japanese."""

from typing import NamedTuple


class Text(NamedTuple):
    en: str
    de: str
    ja: str


class Noun(NamedTuple):
    en: str
    de: str
    ja: str
    gender: str
    """German: m, f or n. None of these nouns changes its form in the accusative or dative."""


class Verb(NamedTuple):
    base: str
    present: str
    past: str
    de_infinitive: str
    de_present: str
    de_participle: str
    ja_stem: str
    """The form before ます."""


def _rows(table: str) -> list[list[str]]:
    return [row.strip().split("/") for row in table.split(",")]


def _texts(table: str) -> list[Text]:
    return [Text(*row) for row in _rows(table)]


def _nouns(table: str) -> list[Noun]:
    return [Noun(*row) for row in _rows(table)]


def _verbs(table: str) -> list[Verb]:
    return [Verb(*row) for row in _rows(table)]


def _relatives(aunts: str, uncles: str) -> list[Noun]:
    """A title shows the gender in every language, so a translator need not know the person."""
    titles = {
        aunts: ("Aunt", "Tante", "おばさん", "f"),
        uncles: ("Uncle", "Onkel", "おじさん", "m"),
    }
    return [
        Noun(f"{en} {name}", f"{de} {name}", kana + ja, gender)
        for names, (en, de, ja, gender) in titles.items()
        for name, kana in _rows(names)
    ]


RESIDENTS = _relatives(
    """Anna/アンナ, Eva/エヴァ, Ida/イーダ, Mia/ミア, Lena/レナ, Nina/ニナ, Rita/リタ, Sara/サラ,
    Emma/エマ, Tina/ティナ, Olga/オルガ, Vera/ヴェラ, Nora/ノラ, Lisa/リサ, Rosa/ローザ,
    Gina/ジーナ, Dora/ドラ, Kim/キム""",
    """Tom/トム, Max/マックス, Ben/ベン, Leo/レオ, Paul/パウル, Otto/オットー, Karl/カール,
    Hans/ハンス, Jan/ヤン, Tim/ティム, Kai/カイ, Uwe/ウーヴェ, Nils/ニルス, Erik/エリック,
    Sam/サム, Bob/ボブ, Udo/ウド, Rolf/ロルフ""",
)
"""The people whom the facts are about."""
GUESTS = _relatives("Lea/レア, Uta/ウタ, Maria/マリア", "Dan/ダン, Rob/ロブ, Emil/エミル")
"""People with no facts: a sentence may say anything of them."""

WORKERS = _nouns(
    """teacher/Lehrer/先生/m, baker/Bäcker/パン屋/m, painter/Maler/画家/m, singer/Sänger/歌手/m,
    driver/Fahrer/運転手/m, gardener/Gärtner/庭師/m"""
)
FAMILY = _nouns("child/Kind/子供/n, mother/Mutter/母親/f, friend/Freund/友達/m")
ANIMALS = _nouns(
    """dog/Hund/犬/m, cat/Katze/猫/f, horse/Pferd/馬/n, bird/Vogel/鳥/m, cow/Kuh/牛/f,
    sheep/Schaf/羊/n"""
)
THINGS = _nouns(
    """book/Buch/本/n, key/Schlüssel/鍵/m, box/Kiste/箱/f, car/Auto/車/n, chair/Stuhl/椅子/m,
    clock/Uhr/時計/f, hat/Hut/帽子/m, knife/Messer/ナイフ/n"""
)
CITIES = _texts(
    """Berlin/Berlin/ベルリン, Vienna/Wien/ウィーン, Rome/Rom/ローマ, Tokyo/Tokio/東京,
    Munich/München/ミュンヘン, Cairo/Kairo/カイロ"""
)
DRINKS = _texts(
    """tea/Tee/お茶, milk/Milch/牛乳, water/Wasser/水, wine/Wein/ワイン, beer/Bier/ビール,
    juice/Saft/ジュース"""
)
GAMES = _texts(
    """chess/Schach/チェス, tennis/Tennis/テニス, golf/Golf/ゴルフ, football/Fußball/サッカー,
    cards/Karten/トランプ, hockey/Hockey/ホッケー"""
)

ANY_ADJECTIVES = _texts("small/klein/小さい, big/groß/大きい, beautiful/schön/美しい")
LIVING_ADJECTIVES = ANY_ADJECTIVES + _texts(
    "young/jung/若い, strong/stark/強い, sad/traurig/悲しい"
)
THING_ADJECTIVES = ANY_ADJECTIVES + _texts("red/rot/赤い, new/neu/新しい, heavy/schwer/重い")

INTRANSITIVE = _verbs(
    """sleep/sleeps/slept/schlafen/schläft/geschlafen/寝,
    wait/waits/waited/warten/wartet/gewartet/待ち,
    work/works/worked/arbeiten/arbeitet/gearbeitet/働き,
    dance/dances/danced/tanzen/tanzt/getanzt/踊り,
    laugh/laughs/laughed/lachen/lacht/gelacht/笑い"""
)
WITH_LIVING = _verbs(
    """see/sees/saw/sehen/sieht/gesehen/見,
    call/calls/called/rufen/ruft/gerufen/呼び,
    praise/praises/praised/loben/lobt/gelobt/褒め,
    wake/wakes/woke/wecken/weckt/geweckt/起こし"""
)
WITH_THINGS = _verbs(
    """buy/buys/bought/kaufen/kauft/gekauft/買い,
    find/finds/found/finden/findet/gefunden/見つけ,
    wash/washes/washed/waschen/wäscht/gewaschen/洗い,
    hide/hides/hid/verstecken/versteckt/versteckt/隠し"""
)
WITH_RECIPIENT = _verbs(
    """give/gives/gave/geben/gibt/gegeben/渡し,
    show/shows/showed/zeigen/zeigt/gezeigt/見せ"""
)

PLACES = _texts(
    """in the garden/im Garten/庭で, in the kitchen/in der Küche/台所で,
    at school/in der Schule/学校で, by the river/am Fluss/川辺で, in the forest/im Wald/森で"""
)
TIMES = {
    "present": _texts("sometimes/manchmal/時々, every day/jeden Tag/毎日"),
    "past": _texts("yesterday/gestern/昨日, last week/letzte Woche/先週"),
    "future": _texts("tomorrow/morgen/明日, soon/bald/もうすぐ"),
}
PHRASES = _texts(
    """yes/ja/はい, no/nein/いいえ, thanks/danke/ありがとう, hello/hallo/こんにちは,
    good morning/guten Morgen/おはよう, good night/gute Nacht/おやすみ,
    of course/natürlich/もちろん, maybe/vielleicht/たぶん, welcome/willkommen/ようこそ,
    very good/sehr gut/とても いいです"""
)
