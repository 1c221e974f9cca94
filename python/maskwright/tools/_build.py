from maskwright.tools._grammar.build import read_format as read_format
from maskwright.tools._grammar.build import turn_block as turn_block
