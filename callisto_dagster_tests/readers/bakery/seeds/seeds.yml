seeds:
  - name: shops
    config: {delimiter: ';', alias: shop_list}
