"""Hugging Face students, their losses, and timm's models. The networks are tiny and made here."""

import pandas as pd
import pytest
import torch
import torch.nn.functional as F

import distill
from distill.data.dataset import PAIR_SEPARATOR
from distill.losses import MiniLM, TinyBERT
from distill.models.inference import logits
from distill.teachers import huggingface_head
from distill.teachers.frozen import Frozen
from distill.teachers.huggingface import HuggingFace, learning_rate
from distill.teachers.subwords import similar_lengths
from distill.training.forward import Tapped

transformers = pytest.importorskip("transformers")
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film", *"0123456789"]
SMALL = {"vocab_size": len(WORDS), "num_attention_heads": 2, "intermediate_size": 16, "max_position_embeddings": 24}


def save(folder, config):
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    transformers.BertTokenizer({word: number for number, word in enumerate(WORDS)}).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return save(tmp_path_factory.mktemp("bert"), transformers.BertConfig(hidden_size=16, num_hidden_layers=4, **SMALL))


@pytest.mark.parametrize(("choice", "loss"), [("strategy=passive", "tinybert"), ("strategy=active", "minilm")])
def test_a_student_from_the_teachers_layers_learns_and_opens_in_transformers(cli, bert, tmp_path, choice, loss):
    rows = [(f"{['bad', 'good'][n % 2]} film", " ".join(str(n)), ["no", "yes"][n % 2]) for n in range(100)]
    pd.DataFrame(rows, columns=["a", "b", "label"]).to_csv(tmp_path / "rows.csv", index=False)
    data = (
        "dataset=text_files",
        f"dataset.train={tmp_path / 'rows.csv'}",
        "dataset.text_column=[a,b]",
        "dataset.labels=64",
    )
    models = "teacher=hf", f"teacher.name={bert}", "teacher.train=true", "student=hf", "student.keep_layers=[1,3]"
    quick = "seeds=1", "trainer.epochs=6", "trainer.batch_size=8", "optimizer.lr=0.01", "linear_reference=false"
    quick += ("trainer.unlabeled_share=0.5",)  # The teacher is at chance, so the labels must not be outnumbered.
    done = cli("train", *data, *models, choice, f"loss={loss}", *quick, f"out={tmp_path / 'study'}")
    assert done.returncode == 0, done.stderr
    student = pd.read_csv(tmp_path / "study/results.csv").query("role == 'student'").iloc[0]
    assert student.test_accuracy == 1

    path, pairs = tmp_path / "study" / student.model_path, [("good film", "7 7 7"), ("bad", "1")]
    network = transformers.AutoModelForSequenceClassification.from_pretrained(path)
    inputs = transformers.AutoTokenizer.from_pretrained(path)(pairs, padding=True, return_tensors="pt")
    assert network.config.num_hidden_layers == 2 and network.config.id2label == {0: "no", 1: "yes"}
    ours = torch.as_tensor(distill.load_model(path).predict_proba(pairs)).float()
    torch.testing.assert_close(network(**inputs).logits.softmax(1), ours, atol=1e-5, rtol=0)


def test_kept_layers_have_the_teachers_weights(bert):
    whole, cut = (HuggingFace(["a", "b"], bert, True, keep_layers=keep).network for keep in (None, [3, 1]))
    for own, theirs in enumerate([3, 1]):
        torch.testing.assert_close(
            cut.bert.encoder.layer[own].state_dict(), whole.bert.encoder.layer[theirs].state_dict()
        )
    with pytest.raises(distill.UserError, match="from 0 to 3"):
        HuggingFace(["a", "b"], bert, True, keep_layers=[4])
    assert learning_rate(bert) == 0.0024 and learning_rate(None) == 5e-5


def test_training_on_groups_of_similar_length_changes_no_logit(tmp_path):
    dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    config = transformers.BertConfig(hidden_size=8, num_hidden_layers=1, initializer_range=0.5, **dropout, **SMALL)
    model = HuggingFace(None, save(tmp_path, config))
    batch = model.encode([f"{n % 10} " * [1, 20, 9][n % 3] for n in range(90)]).take(torch.arange(90))
    assert similar_lengths((batch > 0).sum(1).sort(descending=True).values) == [30, 30, 30]
    torch.testing.assert_close(model.train()(batch), model.eval()(batch))
    pooled = model.layers["pooled"][0]
    assert len(Tapped(model.train(), [pooled])([batch])[0][pooled]) == 90


def test_roberta_reads_up_to_its_last_position(tmp_path):
    config = transformers.RobertaConfig(hidden_size=8, num_hidden_layers=1, pad_token_id=0, **SMALL)
    model = HuggingFace(["a", "b"], save(tmp_path, config), max_length=500)
    inputs = model.encode(["good film " * 99])
    assert inputs.lengths.tolist() == [23] and logits(model, inputs).isfinite().all()


def test_a_model_with_a_nested_text_config(tmp_path):
    text = {"hidden_size": 8, "num_hidden_layers": 1, "head_dim": 4, "num_key_value_heads": 1, "pad_token_id": None}
    vision = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.Gemma3Config(
        text_config=text | SMALL, vision_config=vision | {"image_size": 8, "patch_size": 4}, mm_tokens_per_image=1
    )
    model = HuggingFace(["a", "b"], save(tmp_path, config))
    together, alone = (logits(model, model.encode(texts))[0] for texts in (["good", "bad film 1 2"], ["good"]))
    torch.testing.assert_close(together, alone, atol=1e-5, rtol=0)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize(("int8", "error"), [(False, 1e-5), (True, 0.1)])
def test_a_frozen_deberta_gives_the_networks_own_logits(tmp_path, int8, error):
    relative = {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]}
    sizes = SMALL | {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "initializer_range": 0.15}
    config = transformers.DebertaV2Config(**sizes, **relative)
    model = HuggingFace(None, save(tmp_path, config), int8=int8)
    texts = ["good " * 30, "", "1 2 3", "bad film 4 5 6 7", "1 2 3", "3 2 1", "bad"]
    inputs = model.encode(texts)
    found = torch.from_numpy(model.frozen().outputs(texts, inputs, torch.arange(len(texts))))
    wanted = logits(model, inputs)
    assert (wanted[2] - wanted[5]).abs().max() > 1e-3 and wanted.std(0).min() > error
    torch.testing.assert_close(found, wanted, atol=error, rtol=0)
    assert bool(model.frozen().rounded) == bool((found - wanted).abs().max() > 1e-5)


def test_studies_share_a_teachers_logits_even_after_an_interruption(cli, bert, tmp_path, monkeypatch):
    monkeypatch.setenv("DISTILL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("distill.models.pretrained.vectors.TEXTS_AT_ONCE", 8)
    pd.DataFrame({"text": [" ".join(str(n)) for n in range(50)], "label": [0, 1] * 25}).to_csv(tmp_path / "rows.csv")
    read, run = [], Frozen._run

    def counting(self, tokens, rows, layer):
        if len(read) == 40 and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise OSError("The machine stopped.")
        read.extend(rows.tolist())
        return run(self, tokens, rows, layer)

    monkeypatch.setattr(Frozen, "_run", counting)
    study = "dataset=text_files", f"dataset.train={tmp_path / 'rows.csv'}", "teacher=hf", f"teacher.name={bert}"
    quick = "strategy=passive", "seeds=1", "trainer.max_steps=1", "linear_reference=false"
    codes = [cli("train", *study, *quick, f"out={tmp_path / out}").returncode for out in "ab"]
    assert codes[0] != 0 and codes[1] == 0 and sorted(read) == list(range(50))


def test_a_new_head_learns_other_classes_and_notices_a_changed_network(cli, tmp_path):
    config = transformers.BertConfig(hidden_size=16, num_hidden_layers=1, initializer_range=0.3, **SMALL)
    rows = [(f"{['good', 'bad', 'film'][n % 3]} " * 4, " ".join(str(n)), "xyz"[n % 3]) for n in range(90)]
    pd.DataFrame(rows, columns=["a", "b", "label"]).to_csv(tmp_path / "rows.csv", index=False)
    data = "dataset=text_files", f"dataset.train={tmp_path / 'rows.csv'}", "dataset.text_column=[a,b]"
    teacher = "teacher=hf_head", f"teacher.name={save(tmp_path / 'network', config)}"
    quick = "strategy=passive", "seeds=1", "trainer.max_steps=1", "linear_reference=false"
    done = cli("train", *data, *teacher, *quick, f"out={tmp_path / 'study'}")
    assert done.returncode == 0, done.stderr
    result = pd.read_csv(tmp_path / "study/results.csv").query("role == 'teacher'").iloc[0]
    path = tmp_path / "study" / result.model_path
    assert result.test_accuracy > 0.9 and list(distill.load_model(path).predict([("bad bad bad bad", "7 7")])) == ["y"]

    config.initializer_range = 0.2
    save(tmp_path / "network", config)
    huggingface_head._classifier.cache_clear()  # A new process would read the folder again.
    with pytest.raises(distill.UserError, match="has changed since"):
        distill.load_model(path)


def tapped(model, name, texts):
    outputs = Tapped(model.eval(), model.layers[name])([model.encode(texts).take(torch.arange(len(texts)))])[0]
    return [outputs[layer] for layer in model.layers[name]]


def test_the_losses_are_the_papers_on_transformers_own_states_and_ignore_padding(bert):
    student, teacher = (HuggingFace(["a", "b"], bert, True, keep_layers=keep, pairs=True) for keep in ([0, 2], None))
    text = [f"good film{PAIR_SEPARATOR}1 2 3"]
    inputs = student.tokenizer([("good film", "1 2 3")], return_tensors="pt")
    states = []
    for model in student, teacher:
        model.eval().network.set_attn_implementation("eager")
        for name, weight in model.named_parameters():
            weight.data *= 30 if "query" in name or "key" in name else 1
        states.append(model.network(**inputs, output_hidden_states=True, output_attentions=True))

    def value(kind, name, texts, **options):
        layers = [tapped(model, name, texts) for model in (student, teacher)]
        loss = kind(*([layer.shape[1:] for layer in own] for own in layers), heads=2, **options)
        return loss(*([layer[:1] for layer in own] for own in layers))

    hidden = sum(F.mse_loss(states[0].hidden_states[m], states[1].hidden_states[2 * m]) for m in range(3))
    torch.testing.assert_close(value(TinyBERT, "blocks", text, attention_weight=0), hidden)
    own, theirs = (it.attentions[-1] for it in states)
    attention = (theirs * (theirs / own).log()).sum(-1).mean()
    assert 0.01 < attention < value(MiniLM, "last_attention", text) < 1.1 * attention
    for kind, name in (TinyBERT, "blocks"), (MiniLM, "last_attention"):
        torch.testing.assert_close(value(kind, name, [*text, "film " * 15]), value(kind, name, text))


def test_a_timm_model_teaches_and_is_saved(cli, tmp_path):
    pytest.importorskip("timm")
    from PIL import Image

    for number in range(20):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), (200 * (number % 2), number, 0)).save(folder / f"{number}.png")
    teacher = "strategy=passive", "teacher=timm", "teacher.name=test_resnet", "teacher.pretrained=false"
    quick = "student=mlp", "seeds=1", "trainer.epochs=15", "teacher_trainer.epochs=30", "teacher_optimizer.lr=0.01"
    done = cli(
        "train",
        "dataset=image_folder",
        f"dataset.train={tmp_path / 'photos'}",
        *teacher,
        *quick,
        f"out={tmp_path / 's'}",
    )
    assert done.returncode == 0, done.stderr
    results = pd.read_csv(tmp_path / "s/results.csv").set_index("role")
    assert results.test_accuracy["teacher"] == results.test_accuracy["student"] == 1
    assert distill.load_model(tmp_path / "s" / results.model_path["teacher"]).classes == ["a", "b"]
