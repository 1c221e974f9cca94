openapi: 3.1.0
paths: {}
components:
  schemas:
    Count: {type: integer, minimum: 0, maximum: 9.0}
lib:
  Flag: {type: boolean}
