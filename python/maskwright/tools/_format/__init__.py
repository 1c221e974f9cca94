"""How a family of models writes its calls, as data: `format` defines it, and `families` names some."""
