from pydantic import BaseModel


class Order(BaseModel):
    rush: bool = False
