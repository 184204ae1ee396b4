import json
import uuid

import numpy as np

HOSTILE = '<img src="x" onerror="document.title=1"></script><b>$x$ &amp;'


def opened(browser, path):
    page, faults = browser.new_context(offline=True).new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request", lambda request: not request.url.startswith((path.as_uri(), "blob:")) and faults.append(request.url)
    )
    page.goto(path.as_uri(), timeout=120_000)
    return page, faults


def test_the_page_draws_the_answer_offline_and_keeps_text_as_text(browser, room, cli, tmp_path):
    room["objects"][17]["label"] = HOSTILE
    (tmp_path / "room.json").write_text(json.dumps(room))
    text = f"the chair closest to the window. {HOSTILE}"
    assert cli("ground", tmp_path / "room.json", text, "--html", tmp_path / "answer.html")[0] == 0
    page, faults = opened(browser, tmp_path / "answer.html")
    page.wait_for_selector("#room canvas", timeout=120_000)
    traces = {each["name"]: each for each in page.evaluate("room.data.map(({name, text}) => ({name, text}))")}
    assert traces["answer labels"]["text"][0].startswith("chair") and "relations" in traces
    assert not any("<" in each for each in traces["objects labels"]["text"])
    assert HOSTILE in page.locator("#room .annotation-text").all_text_contents()
    answer_pixels = """async () => {
        const image = new Image();
        image.src = await Plotly.toImage(room, {width: 700, height: 500});
        await image.decode();
        const context = new OffscreenCanvas(700, 500).getContext("2d");
        context.drawImage(image, 0, 0);
        const data = context.getImageData(200, 0, 500, 500).data;
        return data.filter((red, at) => at % 4 == 0 && red > 190 && data[at + 1] < 90 && data[at + 2] > 80).length;
    }"""
    assert page.evaluate(answer_pixels) > 100
    assert page.inner_text("h1") == page.title() == text and "chair-2" in page.inner_text("tr.chosen")
    assert faults == []


def test_an_answer_shows_itself_in_a_notebook(browser, pipe, room, tmp_path):
    (tmp_path / "cell.html").write_text(pipe(scene=room, text="the red chair")._repr_html_(), encoding="utf-8")
    page, faults = opened(browser, tmp_path / "cell.html")
    page.frame_locator("iframe").locator("#room canvas").first.wait_for(timeout=120_000)
    assert faults == []


def test_a_crowded_page_opens_on_the_answer_with_its_label_clear(browser, room, cli, tmp_path):
    crowd = [
        each
        | {"id": str(uuid.UUID(int=place << 100 | row)), "center": np.add(each["center"], (6 * place, 0, 0)).tolist()}
        for place in range(8)
        for row, each in enumerate(room["objects"])
    ]
    crowd[-1]["label"] = "cactus"
    (tmp_path / "room.json").write_text(json.dumps({"objects": crowd}))
    options = ("--viewpoint", "44,1,1.6,1.57", "--html", tmp_path / "answer.html")
    assert cli("ground", tmp_path / "room.json", "put the cactus on the desk closest to me", *options)[0] == 0
    page, faults = opened(browser, tmp_path / "answer.html")
    page.wait_for_selector("#room .annotation-text", timeout=120_000)
    assert {"answer", "speaker", "destination", "move"} <= set(page.evaluate("room.data.map(each => each.name)"))
    cards = page.locator("#room .annotation-text").evaluate_all(
        "cards => cards.map(each => [each.textContent, each.getBoundingClientRect().toJSON()])"
    )
    (text, own), plot = cards.pop(), page.locator("#room").bounding_box()
    assert text.startswith("cactus") and "you" in dict(cards)
    assert abs(own["x"] + own["width"] / 2 - plot["x"] - plot["width"] / 2) < 20
    for _, other in cards:
        assert (
            min(
                own["right"] - other["x"],
                other["right"] - own["x"],
                own["bottom"] - other["y"],
                other["bottom"] - own["y"],
            )
            <= 0
        )
    assert (
        crowd[-1]["id"] not in page.inner_text("aside") and page.get_attribute(".chosen td", "title") == crowd[-1]["id"]
    )
    assert faults == []
