"""A Transformers model through onnxruntime-genai's model builder."""

import subprocess
import sys
import tempfile

import transformers
from tokenizers import Tokenizer, models


def write_by_genai(model, folder, precision):
    with tempfile.TemporaryDirectory() as scratch:
        model.save_pretrained(scratch)
        words = Tokenizer(models.WordLevel({str(i): i for i in range(128)}, unk_token="0"))
        transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(scratch)
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        places = ["-i", scratch, "-o", folder, "-c", f"{scratch}/cache"]
        subprocess.run([*builder, *places, "-p", precision, "-e", "cpu"], check=True)
